"""Replay's pose for every frame, things that move, and localisation."""

import json
from dataclasses import replace

import numpy as np
import pytest
from support import camera_topics, write_bag, write_folder

from benchmarks.room import BASE_FROM_CAMERA, Drive, draw, eased, lap, room
from benchmarks.tracking import Board
from mvloma_ros.core.settings import ReplaySettings
from mvloma_ros.evaluation.slam_run import SlamRun
from mvloma_ros.evaluation.trajectories import aligned, relative_error
from mvloma_ros.frontend.pipeline import FrontEnd
from mvloma_ros.frontend.solver import StarSolver
from mvloma_ros.io.recordings.pose_table import read_pose_table

FAST = "--model", "mvloma-xs", "--window", 4
ROOM, DRIVE = room(2), Drive(lap(np.r_[np.zeros(5), 0.15 * eased(40)]), rate=15)


@pytest.fixture(scope="module")
def video():
    return list(DRIVE.frames(ROOM))


def test_relative_error_is_that_of_the_travel_in_a_second():
    truth = DRIVE.truth()
    poses = [(DRIVE.stamp_ns(n), base @ BASE_FROM_CAMERA) for n, base in enumerate(DRIVE.bases)]
    ways = [a.distance_to(b) for (_, a), (_, b) in zip(poses, poses[15:], strict=False)]
    assert relative_error(poses, truth, 1.1) == pytest.approx(
        0.1 * np.sqrt(np.mean(np.square(ways)))
    )
    assert relative_error(poses[:10], truth) is None


@pytest.mark.parametrize("depth", [True, False])
def test_every_frame_is_written_and_scored(mvloma, video, tmp_path, depth):
    write_folder(tmp_path, video, [base @ BASE_FROM_CAMERA for base in DRIVE.bases])
    printed = mvloma("replay", tmp_path, "--output", tmp_path / "out", *["--depth"] * depth, *FAST)
    found = json.loads((tmp_path / "out/summary.json").read_text())["trajectory"]
    frames, odometry = (read_pose_table(tmp_path / f"out/{n}.txt") for n in ("frames", "odometry"))
    assert len(frames) == found["frame_poses"] == 45 > 3 * found["poses"]
    assert len(odometry) == found["odometry_poses"] >= (45 if depth else 38)
    for name, poses in ("frames_ate", frames), ("odometry_ate", odometry):
        assert aligned(poses, DRIVE.truth(), depth).ate == pytest.approx(found[name], abs=1e-5)
        assert found[name] < 0.01
    assert "Frames: 45 poses" in printed


def test_a_parked_camera_has_a_pose_for_every_frame_and_none_before_its_depth(
    mvloma, video, tmp_path
):
    frames = [replace(video[n % 5], stamp_ns=DRIVE.stamp_ns(n)) for n in range(30)]
    late = [replace(frame, depth=None) for frame in frames[:10]] + frames[10:]
    bag = write_bag(tmp_path / "bag", camera_topics(late))
    mvloma("replay", bag, "--depth", "--output", tmp_path, *FAST)
    for name in "frames.txt", "odometry.txt":
        poses = read_pose_table(tmp_path / name)
        assert [stamp for stamp, _ in poses] == [frame.stamp_ns for frame in frames[10:]]
        assert max(np.linalg.norm(pose.translation) for _, pose in poses) < 0.002


def test_a_thing_that_moves_stays_out_of_the_edges_and_the_map():
    settings, board = ReplaySettings(model="mvloma-xs", window=4), Board(DRIVE, 1 / 3, 2)
    run, numbers = SlamRun(FrontEnd(StarSolver(settings)), settings), {}
    for star in run.stars(DRIVE.frames(ROOM, moving=board)):
        run.add(star)
        numbers[star.center.key] = round(
            (star.center.stamp_ns - DRIVE.stamp_ns(0)) * DRIVE.rate / 1e9
        )
        camera = DRIVE.bases[numbers[star.center.key]] @ BASE_FROM_CAMERA
        on_board = draw(board(numbers[star.center.key]), camera)[0] > 0
        x, y = star.center.keypoints.round().astype(int).T
        for edge in star.edges:
            inliers = edge.matches.center_indices[edge.estimate.inliers]
            assert on_board[y, x][inliers].sum() <= 0.05 * len(inliers)  # without the mask, 0.8
    facts = run.outcome().summary(DRIVE.truth())
    assert (facts["parts"], facts["poses"] > 4, facts["frames_ate"] < 0.01) == (1, True, True)


def test_localize_gives_poses_in_the_map_and_leaves_it_as_it_is(mvloma, refusal, video, tmp_path):
    saved, again = tmp_path / "site.map", tmp_path / "again.map"
    first, second = (
        write_bag(tmp_path / n, camera_topics(f)) for n, f in (("a", video), ("b", video[22:36]))
    )
    mvloma("replay", first, "--depth", "--output", tmp_path / "1", "--save-map", saved, *FAST)
    assert "add --load-map" in refusal("replay", second, "--output", tmp_path / "2", "--localize")
    flags = "--load-map", saved, "--localize", "--save-map", again
    assert "in the loaded map" in mvloma(
        "replay", second, "--output", tmp_path / "2", *flags, *FAST
    )
    mapped, found = (dict(read_pose_table(tmp_path / f"{n}/frames.txt")) for n in "12")
    assert len(found) == 14
    assert max(pose.distance_to(mapped[stamp]) for stamp, pose in found.items()) < 0.02
    with np.load(saved) as before, np.load(again) as after:
        np.testing.assert_equal(dict(after), dict(before))
