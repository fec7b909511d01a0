"""What drive.py saw of the three real nodes, each in its own process, over DDS."""

from pathlib import Path

import numpy as np
import pytest
import yaml

from mvloma_ros.core.pose import BODY_FROM_OPTICAL, Pose
from mvloma_ros.io.messages.edge_lines import EdgeRecord
from mvloma_ros.io.recordings.pose_table import parse_pose

BASE_FROM_CAMERA = Pose(BODY_FROM_OPTICAL.rotation, np.array([0.2, 0, 0.5]))
LOST = 0


@pytest.fixture(scope="module")
def seen(scripted, tour):
    return scripted("drive.py", tour.folder)


@pytest.fixture(scope="module")
def bases(tour):
    """The true pose of the base at each frame, starting from the origin."""
    start = BASE_FROM_CAMERA @ tour.poses[0].inverse()
    return [start @ pose @ BASE_FROM_CAMERA.inverse() for pose in tour.poses]


def assert_true(placed, bases):
    for number, numbers in placed:
        pose = parse_pose(numbers)
        assert np.linalg.norm(pose.translation - bases[number].translation) < 0.1, number
        assert pose.rotation_angle_to(bases[number]) < 1.5, number


def test_the_published_paths_are_the_bases_in_metres(seen, bases):
    assert [number for number, _ in seen["path"]] == list(range(16))
    assert [number for number, _ in seen["before"]["poses"]] == list(range(16))
    assert seen["before"]["frame"] == "map"
    assert_true(seen["path"] + seen["before"]["poses"], bases)
    assert seen["exit_code"] == 0


def test_odometry_follows_rep_105(seen, bases):
    assert {tuple(message["frames"]) for message in seen["odometry"]} == {("odom", "base_link")}
    assert_true([message["pose"] for message in seen["odometry"]], bases)
    covariances = np.reshape([message["covariance"] for message in seen["odometry"]], (-1, 6, 6))
    assert (np.linalg.eigvalsh(covariances) > 0).all()
    assert 10 * np.trace(covariances[0]) < np.trace(covariances[-1]) < 1
    step = bases[15].rotation.T @ (bases[15].translation - bases[14].translation)
    np.testing.assert_allclose(seen["odometry"][-1]["velocity"], step / 0.1, atol=0.2)


def test_the_points_lie_on_the_scene(seen, bases, tour):
    local, frame = (
        (bases[15] @ BASE_FROM_CAMERA).inverse().apply(np.array(seen["points"])),
        tour.frames[15],
    )
    x, y = frame.camera.project(local).round().astype(int).clip(0, (639, 479)).T
    assert np.median(np.abs(local[:, 2] / frame.depth[y, x] - 1)) < 0.02


def test_after_a_blackout_it_says_lost_at_once_and_rejoins_its_map(seen, bases, tour):
    assert seen["states"] == [LOST] * 20
    assert [number for number, _ in seen["after"]["poses"]] == [*range(16), *range(1, 5)]
    assert_true([*seen["after"]["poses"], (4, seen["tf"])], bases)
    assert len(seen["loops"]) >= 2
    for edge in map(EdgeRecord.model_validate, seen["loops"]):
        center, neighbor = (
            tour.poses[seen["shown"][str(ns)]]
            for ns in (edge.center_stamp_ns, edge.neighbor_stamp_ns)
        )
        assert np.linalg.norm(edge.translation - (neighbor.inverse() @ center).translation) < 0.05
    assert (seen["markers"]["keyframes"], seen["markers"]["loops"]) == (20, 2 * len(seen["loops"]))


def test_a_consumer_gets_the_local_map_and_the_matcher_takes_its_suggestions(seen, bases, tour):
    local = (bases[15] @ BASE_FROM_CAMERA).inverse().apply(np.array(seen["landmarks"]))
    x, y = tour.frames[15].camera.project(local).round().astype(int).clip(0, (639, 479)).T
    assert np.median(np.abs(local[:, 2] / tour.frames[15].depth[y, x] - 1)) < 0.02
    assert len(local) > 50
    assert seen["other_runs"] > 0
    assert abs(float(seen["diagnostics"]["focal_change_percent"])) < 1


def test_map_to_odom_follows_a_loop_at_once(seen):
    assert seen["tf_delay"] < 0.1


def test_monocular_output_is_marked_and_has_no_tf(seen):
    frames = ["odom_unscaled", "camera", "map_unscaled"]
    assert seen["monocular"] == {"frames": frames, "metric": False, "tf": 0}


def test_a_map_saved_by_one_process_relocalises_another(seen, bases):
    assert "no map yet" in seen["nothing_to_save"]
    assert seen["saved"].startswith("saved 16 keyframes")  # four had been seen before
    assert "No such file" in seen["missing"]
    assert (seen["loaded"], seen["relocalised"]["frame"]) == ("loaded 16 keyframes", "map")
    assert [number for number, _ in seen["relocalised"]["poses"]] == [9, 10, 11, 12, 13, 14]
    assert_true(seen["relocalised"]["poses"], [base @ BASE_FROM_CAMERA for base in bases])


def test_rviz_shows_only_topics_that_are_published(seen):
    config = yaml.safe_load((Path(__file__).parents[2] / "config/slam.rviz").read_text())
    displays = config["Visualization Manager"]["Displays"]
    shown = {"/" + display["Topic"]["Value"] for display in displays if "Topic" in display}
    assert len(shown) == 6
    assert shown <= set(seen["published"])
