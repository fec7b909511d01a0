import subprocess
import sys
from collections import defaultdict

import cv2
import numpy as np
import pytest
import torch

from mvloma_ros import StarMatcher
from mvloma_ros.core.errors import InputError
from mvloma_ros.matching import star_matcher
from mvloma_ros.networks.runtime import choose_runtime


@pytest.fixture(scope="module")
def matcher():
    return StarMatcher(precision="fp32", device="cpu")


def assert_same(found, expected):
    np.testing.assert_array_equal(found.center_indices, expected.center_indices)
    np.testing.assert_array_equal(found.neighbor_indices, expected.neighbor_indices)
    np.testing.assert_allclose(found.neighbor_pixels, expected.neighbor_pixels, atol=1e-3)
    np.testing.assert_allclose(found.confidence, expected.confidence, atol=1e-3)


def test_neighbour_order_does_not_change_an_edge(matcher, frames):
    center, *neighbors = (matcher.extract(frame.image) for frame in frames[:4])
    forward, backward = matcher.match(center, neighbors), matcher.match(center, neighbors[::-1])
    for found, expected in zip(backward[::-1], forward, strict=True):
        assert len(found) > 100
        assert_same(found, expected)


def test_padding_does_not_change_an_edge(matcher, frames, monkeypatch):
    views = [
        matcher.extract(f.image[:side, :side])
        for f, side in zip(frames, (200, 480, 150), strict=False)
    ]
    assert len({len(view) for view in views}) == 3
    expected = matcher.match(views[0], views[1:])
    pad = star_matcher.pad_sequence

    def pad_further_with_rubbish(rows, batch_first):
        return pad([*rows, rows[0].new_ones(1500, rows[0].shape[1])], batch_first, 0.7)[:-1]

    monkeypatch.setattr(star_matcher, "pad_sequence", pad_further_with_rubbish)
    for found, wanted in zip(matcher.match(views[0], views[1:]), expected, strict=True):
        assert len(found) > 10
        assert_same(found, wanted)


def test_rounding_counts_up_does_not_change_an_edge(matcher, frames, monkeypatch):
    center, *neighbors = (frame.image[:200, :220] for frame in frames[:3])
    assert len(matcher.extract(center)) % star_matcher._KEYPOINT_STEP
    rounded = matcher.match(center, neighbors)
    for step in "_KEYPOINT_STEP", "_MATCH_STEP":
        monkeypatch.setattr(star_matcher, step, 1)
    for found, expected in zip(rounded, matcher.match(center, neighbors), strict=True):
        assert len(found) > 10
        assert_same(found, expected)


def test_varying_counts_give_the_layers_few_shapes(matcher, frames):
    """Each shape keeps kernels of its own, and with them memory."""
    shapes, counts = defaultdict(set), set()

    def note(module, inputs):
        if isinstance(module, torch.nn.Linear):
            shapes[module].add(inputs[0].shape)

    with torch.nn.modules.module.register_module_forward_pre_hook(note):
        for width in range(200, 216):
            mask = np.zeros((480, 640), np.uint8)
            mask[100:400, 100 : 100 + width] = 1
            center, other = (matcher.extract(frame.image, mask) for frame in frames[:2])
            counts.add((len(center), len(matcher.match(center, [other])[0])))
    assert all(len(set(column)) > 8 for column in zip(*counts, strict=True))
    assert max(map(len, shapes.values())) <= 4


@pytest.mark.parametrize("zoom", [0.8, 1.0, 1.3, 2.5])
def test_pixels_are_those_of_each_image_as_given(matcher, frames, zoom):
    """At 2.5 the neighbour is shrunk for matching. A half-pixel slip would show in the mean."""
    image = frames[4].image
    other = cv2.resize(image[3:, 5:], None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    (matches,) = matcher.match(image, [other])
    errors = (matches.neighbor_pixels + 0.5) / zoom - 0.5 + (5, 3) - matches.center_pixels
    assert len(matches) > 150
    assert np.median(np.linalg.norm(errors, axis=1)) < 0.5
    assert np.abs(np.median(errors, axis=0)).max() < 0.12


def test_a_blank_view_has_no_matches_and_disturbs_no_other(matcher, frames):
    center, other, blank = frames[0].image, frames[1].image, np.zeros((480, 640), np.uint8)
    nothing, found = matcher.match(center, [blank, other])
    assert len(nothing) == 0
    assert_same(found, matcher.match(center, [other])[0])
    assert [len(matches) for matches in matcher.match(blank, [other, blank])] == [0, 0]
    assert matcher.match(center, []) == []


def test_colour_and_grey_give_the_same_keypoints(matcher, frames):
    grey = frames[0].image
    ours, theirs = (
        {*map(tuple, matcher.extract(i).keypoints)} for i in (grey, np.dstack([grey] * 3))
    )
    assert len(ours & theirs) > 0.99 * len(ours)


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.zeros((64, 64), np.float32), "must be uint8"),
        (np.zeros((3, 64, 64), np.uint8), "must be uint8"),
        (np.zeros((8, 640), np.uint8), "too small"),
        ("image.png", "NumPy array"),
    ],
)
def test_an_unusable_image_is_named(matcher, image, cause):
    with pytest.raises(InputError, match=cause):
        matcher.extract(image)


def test_a_missing_device_is_an_error():
    with pytest.raises(InputError, match="'cuda:99' is not available"):
        choose_runtime("cuda:99")


@pytest.mark.parametrize(("native", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_bf16_only_where_it_is_native(monkeypatch, tmp_path, native, dtype):
    (tmp_path / "cpuinfo").write_text("flags : avx2" + " avx512_bf16" * native)
    monkeypatch.setattr("mvloma_ros.networks.runtime._CPU_FLAGS", tmp_path / "cpuinfo")
    assert choose_runtime("cpu").dtype == dtype


def test_models_import_without_ros_or_poselib():
    code = "import sys; sys.modules.update(rclpy=None, poselib=None, cv2=None, pydantic=None)\n"
    code += "from mvloma_ros import StarMatcher; print(StarMatcher.__name__)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "StarMatcher\n"
