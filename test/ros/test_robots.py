"""What the nodes make of a simulator's robot, and of being stopped at a bad moment."""

from pathlib import Path

import numpy as np
import pytest
from support import FORMAT_1

from mvloma_ros.core.pose import BODY_FROM_OPTICAL, Pose
from mvloma_ros.io.maps.map_file import read_map
from mvloma_ros.io.recordings.pose_table import parse_pose


@pytest.fixture(scope="module")
def seen(scripted, folder):
    return scripted("simulate.py", folder)


def test_images_before_the_first_camera_info_are_no_fault(seen):
    assert (seen["start"]["received"], seen["start"]["dropped_uncalibrated"]) == ("1", "0")
    assert "uncalibrated" not in seen["log"]


def test_zero_stamps_become_times_of_arrival_and_that_is_logged_once(seen):
    assert seen["stamps"] == [n * 10**8 for n in range(500, 504)]
    assert seen["log"].count("the time of their arrival stands in") == 1


def test_both_transforms_are_on_the_simulators_clock(seen):
    assert seen["tf"] == pytest.approx({"odom": 50.3e9, "map": 50.3e9}, abs=0.01e9)


def test_a_body_frame_is_recognised_and_the_base_moves_as_it_should(seen, poses):
    mount = Pose(BODY_FROM_OPTICAL.rotation, np.array([0.2, 0, 0.5]))
    expected = mount @ poses[0].inverse() @ poses[3] @ mount.inverse()
    np.testing.assert_allclose(parse_pose(seen["pose"]).difference(expected), 0, atol=0.03)
    assert "camera_link, which looks like a body frame" in seen["log"]


def test_depth_in_another_unit_is_refused_with_the_setting(seen):
    assert (seen["unit"]["level"] > 0, seen["unit"]["keyframes"]) == (True, "4")
    assert "set depth_scale" in seen["unit"]["message"]


def test_sigterm_lets_save_map_finish_and_answer(scripted):
    found = scripted("stop_while_saving.py", FORMAT_1 / "site.map")
    (file,) = map(Path, found["files"])
    assert (found["saved"], found["exit_code"], file.name) == (True, 0, "site.map")
    assert read_map(file).stamps() == read_map(FORMAT_1 / "site.map").stamps()
