"""Our networks against their authors' packages: `make reference`. Only DINOv2 has real weights."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import save_file

from mvloma_ros import StarMatcher
from mvloma_ros.core.architecture import Architecture
from mvloma_ros.networks.backbones.frozen import standardised
from mvloma_ros.networks.backbones.kinds import KINDS, load_backbone
from mvloma_ros.networks.runtime import choose_runtime

CPU = choose_runtime("cpu", "fp32")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def unsettled(module):
    """Gives norms, biases, tokens and layer scales random values, so that a mix-up shows."""
    for name, value in module.state_dict().items():
        if value.is_floating_point() and (value.ndim == 1 or "token" in name or "pos_" in name):
            value.add_(0.1 * torch.randn_like(value).clamp(-3, 3))
        elif value.ndim == 4 and "patch_embed" not in name:
            torch.nn.init.kaiming_normal_(value, nonlinearity="linear")
    return module.eval()


def assert_agree(name, ours, theirs):
    """To 1e-4 of the largest value."""
    error = float((ours - theirs).abs().max() / theirs.abs().max())
    print(f"{name}: {error:.1e}")
    assert error < 1e-4


@pytest.mark.parametrize("layers", [8, 12])
def test_dinov2(layers):
    from transformers import Dinov2Model

    images, file = torch.rand(2, 3, 140, 196), KINDS["dinov2-small"].weights
    theirs = Dinov2Model.from_pretrained(file.source, revision=file.pin, use_kernels=False)
    hidden = theirs(standardised(images), output_hidden_states=True).hidden_states[layers]
    ours = load_backbone(Architecture(backbone_layers=layers), CPU).encode(images, (10, 14))
    assert_agree("DINOv2", ours.flatten(2).mT, F.layer_norm(hidden[:, 1:], [384]))


@pytest.mark.parametrize(
    ("name", "kind", "last", "start"),
    [
        ("small", "vits", 11, 4),
        ("base", "vitb", 11, 4),
        ("large", "vitl", 23, 8),
        ("giant", "vitg", 39, 13),
    ],
)
def test_da3(tmp_path, name, kind, last, start):
    from depth_anything_3.model.dinov2.dinov2 import DinoV2

    stars, path = torch.rand(2, 3, 3, 42, 56), tmp_path / "model.safetensors"
    theirs = unsettled(DinoV2(kind, [last], start, start, start))
    inputs = standardised(stars.flatten(0, 1)).view_as(stars)
    expected = theirs(inputs, ref_view_strategy="first")[0][0][0]
    save_file(theirs.state_dict(prefix="model.backbone."), path)
    del theirs
    backbone = load_backbone(Architecture("loma", f"da3-{name}"), CPU, tmp_path)
    ours = backbone.fuse(backbone.encode(stars.flatten(0, 1), (3, 4)).unflatten(0, (2, 3)))
    path.unlink()
    assert_agree(f"DA3 {name}", ours.flatten(3).mT, expected)


@pytest.mark.parametrize(
    ("preset", "file"),
    [("LoMaB128", "loma_B128.pth"), ("LoMaB", "loma_B.pt"), ("LoMaL", "loma_L.pth")],
)
def test_loma(tmp_path, frames, random_loma, preset, file):
    from loma import loma

    theirs = random_loma(preset)
    for module in unsettled(theirs.float()).modules():
        module.amp, module.amp_dtype = False, torch.float32
    torch.save(theirs.state_dict(), tmp_path / file)
    ours = StarMatcher(tmp_path, device="cpu", precision="fp32", max_keypoints=64, min_confidence=0)
    (tmp_path / file).unlink()
    extractor, extractor.side = ours.network.extractor, 112
    noise = np.random.default_rng(0).integers(0, 40, (112, 112, 3), np.uint8)
    images = [frames[0].image[200:312, x : x + 112, None] // 2 + noise for x in (200, 208)]
    views = []
    for image in images:
        pixels = torch.from_numpy(image).permute(2, 0, 1)[None] / 255
        found = extractor.detect(pixels, ours.backbone, 64)
        keypoints, descriptors, _, _ = theirs.detect_and_describe(pixels, 64)
        logits = extractor.detector.decode(extractor.detector.encode(standardised(pixels)))
        assert_agree("DaD scores", logits, theirs._detector.forward_impl(pixels))
        assert_agree("DaD keypoints", found.positions, keypoints)
        projected = theirs.input_proj(descriptors.clone())
        assert_agree("Descriptors", extractor.describe(found, found.encoded), projected)
        views.append((keypoints.clone(), descriptors.clone()))

    scores = theirs(views[0][0], views[1][0], views[0][1], views[1][1])["scores"]
    _, partners, _, confidence = loma.filter_matches(scores, 0)
    (matches,) = ours.match(images[0], images[1:])
    matched = partners[0] >= 0
    assert matches.neighbor_indices.tolist() == matched.nonzero()[:, 0].tolist() != []
    assert matches.center_indices.tolist() == partners[0, matched].tolist()
    assert_agree("Confidences", torch.from_numpy(matches.confidence), confidence[0, matched])
    opencv_pixels = loma.to_pixel_coords(views[0][0][0, matches.center_indices], 112, 112) - 0.5
    assert_agree("Pixels", torch.from_numpy(matches.center_pixels), opencv_pixels)
