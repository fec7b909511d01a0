"""Replay's trajectory and maps."""

import json
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from support import camera_topics, pose, write_bag

from mvloma_ros.core.pose import Pose
from mvloma_ros.evaluation.trajectories import aligned
from mvloma_ros.io.maps.map_file import read_map
from mvloma_ros.io.messages.edge_lines import read_edges
from mvloma_ros.io.recordings.trajectory import Trajectory, read_trajectory

FAST = "--model", "mvloma-xs", "--window", 3


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def restamped(frames, start_ns=10**9):
    return [replace(frame, stamp_ns=start_ns + n * 10**8) for n, frame in enumerate(frames)]


def test_ate_is_what_is_left_after_the_best_alignment():
    corners = np.array([[1, 1, 0], [1, -1, 0], [-1, -1, 0], [-1, 1, 0]], float)
    truth = Trajectory(
        ((n * 10**9, pose([0] * 3, c)) for n, c in enumerate(corners)), Pose.identity()
    )
    moved = pose([20, -50, 100], [5, 6, 7]).apply(3 * corners)
    poses = [(n * 10**9, pose([0] * 3, place)) for n, place in enumerate(moved)]
    assert aligned(poses, truth, metric=False).ate == pytest.approx(0, abs=1e-9)
    assert aligned(poses, truth, metric=True).ate == pytest.approx(2 * 2**0.5)
    assert aligned(poses[:2], truth, metric=False) is None


def test_a_monocular_run_rejoins_after_a_blackout_and_its_map_relocalises_another(
    mvloma, tour, tmp_path
):
    dark = [replace(tour.frames[0], image=0 * tour.frames[0].image)] * 20
    frames = restamped([*tour.frames, *dark, *tour.frames[1:6]])
    first, second, saved = tmp_path / "first", tmp_path / "second", tmp_path / "site.map"
    mvloma(
        "replay",
        write_bag(tmp_path / "a", camera_topics(frames)),
        "--output",
        first,
        "--save-map",
        saved,
        *FAST,
    )
    assert (summary(first)["trajectory"]["parts"], summary(first)["trajectory"]["metric"]) == (
        1,
        False,
    )
    mapped = read_trajectory(first / "trajectory.txt")

    def assert_at(trajectory, frame, number):
        ours, theirs, end = (
            trajectory.world_from_camera(frame.stamp_ns),
            *(mapped.world_from_camera(frames[n].stamp_ns) for n in (number, 14)),
        )
        assert np.linalg.norm(ours.translation - theirs.translation) < 0.01 * np.linalg.norm(
            end.translation
        )
        assert ours.rotation_angle_to(theirs) < 1

    assert_at(mapped, frames[-1], 5)
    again = restamped(tour.frames[12:7:-1], 10**12)
    printed = mvloma(
        "replay",
        write_bag(tmp_path / "b", camera_topics(again)),
        "--output",
        second,
        "--load-map",
        saved,
        "--save-map",
        saved,
        "--overwrite",
        *FAST,
    )
    assert "in the loaded map" in printed
    assert summary(second)["trajectory"]["relocalised"] is True
    assert_at(read_trajectory(second / "trajectory.txt"), again[-1], 8)
    assert (
        len(read_map(saved).stamps()) == summary(first)["keyframes"] + summary(second)["keyframes"]
    )


def test_a_map_of_another_place_is_not_joined(mvloma, tour, folder, tmp_path):
    mvloma(
        "replay",
        tour.folder,
        "--depth",
        "--output",
        tmp_path / "a",
        "--save-map",
        tmp_path / "a/map",
        *FAST,
    )
    path = summary(tmp_path / "a")["trajectory"]
    assert (path["metric"], path["ate"] < 0.02, path["length"] > 5) == (True, True, True)
    printed = mvloma(
        "replay", folder, "--output", tmp_path / "b", "--load-map", tmp_path / "a/map", *FAST
    )
    assert "0 loop edges, NOT found in the loaded map" in printed


def test_map_flags_are_checked_before_any_work(refusal, folder, tmp_path):
    (tmp_path / "notes").write_text("mine")
    for flags, fix in [
        (["--save-map", tmp_path / "notes"], "add --overwrite"),
        (["--save-map", tmp_path / "notes", "--overwrite"], "not a map"),
        (["--save-map", tmp_path / "no/map"], "no folder"),
        (["--load-map", tmp_path / "notes"], "not a whole map"),
        (["--save-map", tmp_path / "map", "--no-slam"], "makes no map"),
    ]:
        assert fix in refusal("replay", folder, "--output", tmp_path / "out", *flags)
    assert [path.name for path in tmp_path.iterdir()] == ["notes"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_replay_that_is_killed_leaves_readable_partial_results(tour, tmp_path, number):
    bag = write_bag(
        tmp_path / "bag",
        camera_topics(restamped([replace(f, depth=None) for f in tour.frames] * 8)),
    )
    edges = tmp_path / "edges.jsonl"
    command = [
        sys.executable,
        "-m",
        "mvloma_ros",
        "replay",
        bag,
        "--output",
        tmp_path,
        *map(str, FAST),
    ]
    with subprocess.Popen(command) as replay:
        while replay.poll() is None and not (edges.exists() and edges.read_text().count("\n") > 6):
            time.sleep(0.05)
        replay.send_signal(number)
    assert summary(tmp_path)["partial"]
    assert 6 < len(read_edges(edges)) < 100
    if number == signal.SIGTERM:
        assert summary(tmp_path)["edges"] == len(read_edges(edges))
        assert summary(tmp_path)["trajectory"]["poses"] >= 5
        assert "Partial" in (tmp_path / "report.html").read_text()
