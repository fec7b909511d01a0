"""The public checkpoints, with their real weights."""

import sys
from unittest.mock import patch

import numpy as np
import pytest
import torch
from support import SMALL, load_network, needs_kornia, read_lines

from mvloma_ros import StarMatcher
from mvloma_ros.core.errors import InputError
from mvloma_ros.networks.public import PUBLIC


@needs_kornia
@pytest.mark.parametrize("name", ["xfeat-lighterglue", "aliked-lightglue"])
def test_pairwise_mode_gives_kornias_matches(public_weights, frames, name):
    """The second neighbour is smaller, so it is padded in our star."""
    from kornia.feature import LightGlue

    options = {"precision": "fp32", "device": "cpu", "max_keypoints": 400, "min_confidence": 0.1}
    matcher = StarMatcher(name, weights_folder=public_weights, **options)
    images = [frames[0].image[:320, :416], frames[1].image[:320, :416], frames[2].image[:128, :192]]
    weights = torch.load(public_weights / PUBLIC[name].files[0].name, "cpu")
    with patch("kornia.feature.lightglue.load_state_dict_from_url", return_value=weights):
        theirs = LightGlue(name.split("-")[0], depth_confidence=-1, width_confidence=-1).eval()

    def inputs(image):
        pixels = torch.from_numpy(image / np.float32(255))[None, None]
        found = matcher.network.extractor.detect(pixels, None, 400)
        ours = torch.from_numpy(matcher.extract(image).keypoints)
        found = found.only((found.keypoints[:, :, None] - ours).abs().amax(-1).amin(-1) < 1e-3)
        return vars(found) | {"image_size": torch.tensor([image.shape[::-1]])}

    for image, matches in zip(images[1:], matcher.match(images[0], images[1:]), strict=True):
        with torch.no_grad():
            expected = theirs({"image0": inputs(images[0]), "image1": inputs(image)})
        order = np.argsort(matches.center_indices)
        pairs = np.c_[matches.center_indices, matches.neighbor_indices][order]
        assert len(pairs) > 5
        np.testing.assert_array_equal(pairs, expected["matches"][0])
        np.testing.assert_allclose(matches.confidence[order], expected["scores"][0], atol=1e-3)


@needs_kornia
def test_a_public_file_gives_refined_edges(mvloma, public_weights, folder, tmp_path):
    images = [folder / "images" / f"{number}.png" for number in (2, 0, 4)]
    flags = "--model", public_weights / "xfeat-lighterglue.pt", "--camera", folder / "camera.yaml"
    mvloma("match", *images, *flags, "--output", tmp_path / "edges.jsonl")
    edges = read_lines(tmp_path / "edges.jsonl")
    assert [(edge["status"], edge["scale"]) for edge in edges] == [("ok", "star")] * 2


@needs_kornia
def test_init_makes_a_star_model_and_leaves_the_detector_alone(mvloma, public_weights, tmp_path):
    flags = "--init", "xfeat-lighterglue", "--weights-folder", public_weights
    mvloma(*SMALL, *flags, "--steps", 2, "--output", tmp_path)
    start, trained = load_network(public_weights / "xfeat-lighterglue.pt"), load_network(tmp_path)
    assert (start.architecture.matcher, trained.architecture.matcher) == ("lightglue", "star")
    detectors = (network.extractor.detector.state_dict() for network in (trained, start))
    torch.testing.assert_close(*detectors, rtol=0, atol=0)
    assert (
        0 < (trained.assignment.project.weight - start.assignment.project.weight).abs().max() < 0.01
    )


def test_a_folder_must_name_one_model(public_weights):
    with pytest.raises(InputError, match="holds aliked-lightglue, xfeat-lighterglue; name one"):
        StarMatcher(public_weights)


def test_another_models_file_is_refused(public_weights, tmp_path):
    (tmp_path / "loma_B128.pth").symlink_to(public_weights / "aliked_lightglue.pth")
    with pytest.raises(InputError, match=r"does not hold the weights of loma_B128\.pth"):
        StarMatcher(tmp_path)


def test_without_kornia_the_error_says_what_it_needs(public_weights, monkeypatch):
    monkeypatch.setitem(sys.modules, "kornia.feature", None)
    with pytest.raises(InputError, match=r"Python 3\.11 or later: pip install 'kornia"):
        StarMatcher("xfeat-lighterglue", weights_folder=public_weights)
