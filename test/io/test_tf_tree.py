import numpy as np
import pytest
from support import pose, transform

from mvloma_ros.core.pose import BODY_FROM_OPTICAL
from mvloma_ros.io.calibration.tf_tree import TfTree


def tree(*links):
    found = TfTree()
    found.add(transform(*link) for link in links)
    return found


@pytest.mark.parametrize("turn", [[0, 0, 0], [0, 0, 180], [0, 25, 0], [0, -40, 0], [0, 90, 0]])
@pytest.mark.parametrize("stamped", ["camera_link", "camera_optical_frame", "cam0"])
def test_a_camera_is_placed_alike_whichever_frame_stamps_its_images(turn, stamped):
    mount = pose(turn, [0.2, 0, 0.5])
    expected = mount @ BODY_FROM_OPTICAL
    link = "base_link", stamped, mount if stamped == "camera_link" else expected
    found = tree(link).body_from_optical("base_link", stamped)
    np.testing.assert_allclose(found.difference(expected), 0, atol=1e-9)


def test_what_tells_a_body_frame():
    level, upside_down = pose([0, 0, 0], [0, 0, 1]), pose([180, 0, 0], [0, 0, 1])
    assert tree(("base_link", "camera", level)).has_body_axes("camera")
    assert not tree(("base_link", "ceiling_optical", level)).has_body_axes("ceiling_optical")
    links = ("base_link", "cam", upside_down), ("cam", "cam_rgb", BODY_FROM_OPTICAL)
    assert tree(*links).has_body_axes("/cam")
    assert [tree().has_body_axes(name) for name in ("camera_link", "camera")] == [True, False]


def test_the_setting_overrides_it():
    robot = tree(("base_link", "camera", pose([0, 0, 0], [0, 0, 1])))
    assert not robot.has_body_axes("camera", "optical")
    assert robot.has_body_axes("some_optical_frame", "body")


def test_frames_that_are_not_joined():
    assert tree(("a", "b", BODY_FROM_OPTICAL)).body_from_optical("base_link", "b") is None
