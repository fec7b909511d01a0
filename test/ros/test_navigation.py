"""What Nav2 would see of the nodes, on the robots of navigate.py and wheeled.py."""

from bisect import bisect_left
from itertools import pairwise

import numpy as np
import pytest

from mvloma_ros.io.recordings.pose_table import parse_pose

LOST, TRACKING = 0, 1


class Run:
    def __init__(self, found):
        self.found, self.links = found, {}
        for stamp, parent, child, numbers in sorted(found["tf"]):
            self.links.setdefault(child, []).append((stamp, parent, parse_pose(numbers)))
        start = parse_pose(found["truth"][0][1]).inverse()
        self.truth = [(stamp, start @ parse_pose(numbers)) for stamp, numbers in found["truth"]]
        self.odometry = {message["stamp"]: message for message in found["odometry"]}

    def frames(self, first, last=None):
        return self.truth[self.found["marks"][first][0] : self.found["marks"][last or first][1]]

    def lookup(self, stamp, child="base_link"):
        """The root and the pose in it. As tf2 does, it interpolates and never extrapolates, and
        between two parents it takes the earlier."""
        links = self.links[child]
        assert links[0][0] <= stamp <= links[-1][0], f"{child} would be extrapolated"
        after = bisect_left(links, stamp, key=lambda link: link[0])
        (start, parent, pose), (end, other, later) = (
            links[after - (links[after][0] > stamp)],
            links[after],
        )
        assert end - start < 10**10, "tf2 has forgotten the earlier one"
        if parent == other and end > start:
            pose = pose.towards(later, (stamp - start) / (end - start))
        if parent not in self.links:
            return parent, pose
        root, above = self.lookup(stamp, parent)
        return root, above @ pose

    def assert_in_map(self, frames, metres, degrees):
        for stamp, base in frames:
            root, pose = self.lookup(stamp)
            assert (root, pose.distance_to(base) < metres) == ("map", True), stamp
            assert pose.rotation_angle_to(base) < degrees


@pytest.fixture(scope="module")
def run(scripted):
    return Run(scripted("navigate.py"))


@pytest.fixture(scope="module")
def wheeled(scripted):
    return Run(scripted("wheeled.py"))


def test_map_to_base_is_there_at_every_instant_parked_driving_at_a_loop_and_blind(run):
    frames = run.frames("parked", "alone")
    run.assert_in_map(frames, 0.05, 1)
    for stamp in range(frames[0][0], frames[-1][0], 7 * 10**6):
        assert run.lookup(stamp)[0] == "map"
    for links in run.links.values():
        assert len({link[:2] for link in links}) == len(links)


def test_a_parked_robot_has_a_pose_for_each_frame_no_speed_and_one_keyframe(run):
    assert {stamp for stamp, _ in run.truth} == run.odometry.keys()
    assert run.found["parked keyframes"] == "1"
    for name in "parked", "stopped":
        assert abs(run.odometry[run.frames(name)[-1][0]]["speed"]) < 0.002


def test_a_blind_camera_is_lost_at_once_and_its_odometry_is_usable_afterwards(run):
    states = {(stamp, state) for stamp, state in run.found["states"]}
    assert all(
        (stamp, TRACKING) not in states and (stamp, LOST) in states
        for stamp, _ in run.frames("blind")
    )
    assert run.found["blind"]["level"] > 0
    blind, after = (run.odometry[run.frames(name)[-1][0]]["variance"] for name in ("blind", "on"))
    assert after < 1 < 1e5 < blind


def test_odom_never_jumps_through_a_loop_a_loss_a_restart_and_being_carried(run):
    carried = run.frames("carried")[0][0]
    for (before, a), (stamp, b) in pairwise(run.truth):
        ours = parse_pose(run.odometry[before]["pose"]).distance_to(
            parse_pose(run.odometry[stamp]["pose"])
        )
        assert ours == pytest.approx(0 if stamp == carried else a.distance_to(b), abs=0.03), stamp


def test_it_finds_itself_parked_and_after_being_carried_and_the_map_stays(run):
    for name in "restarted, found", "carried, found":
        run.assert_in_map(run.frames(name)[-1:], 0.05, 2)
    run.assert_in_map(run.frames("localised")[5:], 0.05, 2)
    assert run.found["loaded"]["keyframes"] == run.found["hinted"]["keyframes"]


def test_a_wrong_initialpose_is_not_believed_and_a_rough_one_is_enough(run):
    assert [run.found[name]["frame"] for name in ("misled", "hinted")] == ["map_detached", "map"]


def test_beside_another_odometry_only_map_to_odom_is_ours_and_takes_out_its_drift(wheeled):
    assert len(wheeled.links["base_link"]) == len(wheeled.truth)
    assert {tuple(m["frames"]) for m in wheeled.found["odometry"][2:]} == {
        ("odom_visual", "base_link")
    }
    wheeled.assert_in_map(wheeled.frames("driven")[-2:], 0.08, 1)
    assert not np.array([pose.vector[2:5] for *_, pose in wheeled.links["odom"]]).round(6).any()


def test_the_wheels_carry_it_through_the_dark(wheeled):
    wheeled.assert_in_map(wheeled.frames("blind"), 0.1, 2.5)
    assert max(wheeled.odometry[stamp]["variance"] for stamp, _ in wheeled.frames("blind")) < 1
