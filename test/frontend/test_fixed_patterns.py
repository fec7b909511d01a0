"""A pattern that is fixed to the camera never proves that the camera stands still."""

import json
from dataclasses import replace

import numpy as np
import pytest
from spoiling import with_body, with_dirt, with_dots, with_overlay
from support import pose, sequence, write_folder

from mvloma_ros.checks.dots import dot_size
from mvloma_ros.core.estimate import Status
from mvloma_ros.core.settings import Settings
from mvloma_ros.frontend.pipeline import FrontEnd
from mvloma_ros.frontend.solver import StarSolver
from mvloma_ros.frontend.verification import edge_checks
from mvloma_ros.io.recordings.dataset import DatasetRecording
from mvloma_ros.io.recordings.layouts import find_dataset

CONFIDENT = Status.OK, Status.ROTATION_ONLY


def run(frames, poses, depth=False, **settings):
    """Each edge's status and error, and the subjects of the findings."""
    front_end = FrontEnd(StarSolver(Settings(model="mvloma-xs", window=4, **settings)))
    truth = {frame.stamp_ns: pose for frame, pose in zip(frames, poses, strict=False)}
    edges = []
    for star in front_end.stars(f if depth else replace(f, depth=None) for f in frames):
        for edge in star.edges:
            center, neighbor = (truth[ns] for ns in (star.center.stamp_ns, edge.neighbor_stamp_ns))
            found = edge.estimate.neighbor_from_center
            edges.append(
                (edge.estimate.status, found and found.angle_to(neighbor.inverse() @ center))
            )
    monitor = front_end.monitor
    return edges, {finding.subject for finding in monitor.faults() + monitor.remarks()}


@pytest.mark.parametrize("contrast", [0.5, 0.25])
def test_a_real_scene_under_projector_dots_gives_its_trajectory(mvloma, desk, tmp_path, contrast):
    write_folder(tmp_path / "in", [with_dots(f, contrast) for f in desk.frames], desk.poses)
    mvloma("replay", tmp_path / "in", "--depth", "--output", tmp_path, "--model", "mvloma-xs")
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["trajectory"]["parts"], summary["trajectory"]["metric"]) == (1, True)
    assert summary["trajectory"]["ate"] < 0.02 < 1 < summary["trajectory"]["length"]
    assert max(summary["trajectory"][name] for name in ("frames_ate", "odometry_ate")) < 0.02
    assert summary["accuracy"]["ok_but_wrong"] <= 0.02 * summary["accuracy"]["ok_edges"]
    assert [finding["subject"] for finding in summary["findings"]] == ["dots"]


@pytest.mark.parametrize("depth", [False, True])
def test_dots_on_a_bare_wall_give_no_pose_and_are_named(frames, poses, depth):
    bare = [with_dots(replace(f, image=0 * f.image + 90), 1) for f in frames[:4]]
    edges, subjects = run(bare, poses, depth, keyframe_motion=0)
    assert not [status for status, _ in edges if status in CONFIDENT]
    assert "dots" in subjects


@pytest.mark.parametrize(
    "look", [{}, {"count": 1000}, {"count": 12000, "sigma": 0.9}, {"sigma": 2, "count": 1500}]
)
def test_dots_of_other_sizes_and_numbers_are_seen(frames, look):
    assert dot_size(with_dots(frames[0], 0.5, **look).image)
    assert not dot_size(frames[0].image)


@pytest.mark.parametrize("name", ["kitti_03_stereo/sequences/03", "hololens_000", "euroc_mh01"])
def test_leaves_lamps_and_rivets_are_no_dots(name):
    entries = list(DatasetRecording(find_dataset(sequence(name))))[::4]
    assert {dot_size(entry.load().image) for entry in entries} == {0}


@pytest.mark.parametrize("spoil", [with_dirt, with_overlay, lambda frame: with_body(frame, 128)])
def test_the_scene_behind_dirt_an_overlay_or_a_bumper_gives_the_pose(frames, poses, spoil):
    edges, _ = run([spoil(frame) for frame in frames[:6]], poses)
    errors = [error for status, error in edges if status in CONFIDENT]
    assert len(errors) >= 6
    assert max(errors) < 5


@pytest.mark.parametrize("depth", [False, True])
def test_a_body_that_fills_half_the_view_gives_no_wrong_pose_and_is_named(frames, poses, depth):
    edges, subjects = run([with_body(frame, 256) for frame in frames[:6]], poses, depth)
    assert len(edges) >= 6
    assert all(error < 5 for status, error in edges if status in CONFIDENT)
    assert "picture" in subjects


@pytest.fixture(scope="module")
def right(frames):
    """A metric edge, with what its check is made of."""
    solver = StarSolver(Settings(model="mvloma-xs"))
    center, neighbor = (solver.view(frames[n], n) for n in (3, 1))
    (edge,) = solver.solve(center, [neighbor]).edges
    assert edge.estimate.status is Status.OK
    return center.sight, neighbor.sight, edge


def test_a_pose_that_the_picture_contradicts_is_not_ok(right):
    center, neighbor, edge = right
    (check,) = edge_checks(center, [neighbor], [edge.matches])
    assert check.verified(edge.estimate) == (edge.estimate, False)
    rolled = pose([0, 0, 60], [0, 0, 0]) @ edge.estimate.neighbor_from_center
    verdict, unexplained = check.verified(replace(edge.estimate, neighbor_from_center=rolled))
    assert (verdict.status is Status.OK, unexplained) == (False, True)


def test_a_pose_that_the_other_depth_image_contradicts_is_not_ok(right):
    center, neighbor, edge = right
    deeper = replace(neighbor.frame, depth=neighbor.frame.depth * np.float32(1.5))
    (check,) = edge_checks(center, [replace(neighbor, frame=deeper)], [edge.matches])
    assert check.verified(edge.estimate)[0].status is Status.AMBIGUOUS


def test_with_depth_a_board_passing_a_parked_camera_is_not_taken_for_the_world(frames, poses):
    board, shown = with_body(frames[0], 480).image[:, :280], []
    for frame, x in zip(frames, (0, 60, 120, 180, 240), strict=False):
        image, depth = frames[0].image.copy(), frames[0].depth.copy()
        image[:, x : x + 280], depth[:, x : x + 280] = board, np.median(depth) / 3
        shown.append(replace(frame, image=image, depth=depth))
    *_, star = FrontEnd(StarSolver(Settings(model="mvloma-xs", keyframe_motion=0))).stars(shown)
    found = [edge.estimate.neighbor_from_center for edge in star.edges]
    assert max(np.linalg.norm(pose.translation) for pose in found if pose) < 0.02
