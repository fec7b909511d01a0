from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np
import pytest
from support import pose, sequence

from mvloma_ros.core.estimate import Scale, Status
from mvloma_ros.core.frame import Frame
from mvloma_ros.core.settings import Settings
from mvloma_ros.frontend.motion import MotionGauge
from mvloma_ros.frontend.pipeline import FrontEnd
from mvloma_ros.frontend.solver import StarSolver
from mvloma_ros.io.recordings.dataset import DatasetRecording
from mvloma_ros.io.recordings.layouts.tum import Tum
from mvloma_ros.simulation.flight import Flight, pose_of
from mvloma_ros.simulation.scenes import Viewpoint


def run(front_end, frames):
    stars = front_end.stars(replace(frame, depth=None) for frame in frames)
    return [star for star in stars if star.edges]


def single_edge(solver, center, neighbor):
    views = (solver.view(replace(frame, depth=None), 0) for frame in (center, neighbor))
    return solver.solve(next(views), list(views)).edges[0].estimate


def test_window_slides_and_features_are_computed_once(frames, poses, monkeypatch):
    solver = StarSolver(Settings(window=4, keyframe_motion=0))
    extract, calls = solver.matcher.extract, []
    monkeypatch.setattr(
        solver.matcher, "extract", lambda *given: calls.append(1) or extract(*given)
    )
    every = list(FrontEnd(solver).stars(frames[:6]))
    stars, keypoints = every[1:], [star.center.keypoints for star in every]
    assert len(calls) == 6
    neighbors = [[edge.neighbor.id for edge in star.edges] for star in stars]
    assert neighbors == [[0], [1, 0], [2, 1, 0], [3, 2, 1], [4, 3, 2]]
    for star in stars:
        for edge in star.edges:
            truth = poses[edge.neighbor.id].inverse() @ poses[star.center.key.id]
            assert edge.estimate.status is Status.OK
            assert edge.estimate.neighbor_from_center.angle_to(truth) < 1.5
            matches = edge.matches
            np.testing.assert_array_equal(
                star.center.keypoints[matches.center_indices], matches.center_pixels
            )
            assert (
                np.abs(
                    keypoints[edge.neighbor.id][matches.neighbor_indices] - matches.neighbor_pixels
                ).max()
                <= 6
            )


def test_a_star_of_25_views(solver, frames, poses):
    center, *others = (solver.view(frame, number) for number, frame in enumerate(frames))
    star = solver.solve(center, (others * 3)[:24])
    assert len(star.edges) == 24
    for edge in star.edges:
        truth = poses[edge.neighbor.id].inverse() @ poses[0]
        found = edge.estimate.neighbor_from_center
        assert edge.estimate.scale is Scale.METRIC
        assert found.angle_to(truth) < 1.5
        assert np.linalg.norm(found.translation - truth.translation) < 0.03 * np.linalg.norm(
            truth.translation
        )


def test_time_order(frames):
    front_end = FrontEnd(StarSolver(Settings(keyframe_motion=0)))
    stamps = [5_000, 5_100, 5_100, 5_050, 5_200, 1_000, 1_100]
    stars = run(
        front_end, (replace(f, stamp_ns=ms * 10**6) for f, ms in zip(frames, stamps, strict=False))
    )
    assert front_end.counts["out_of_order"] == 2
    assert [(star.center.key.run_id, len(star.edges)) for star in stars] == [(0, 1), (0, 2), (1, 1)]


def test_keyframes_come_with_motion(frames):
    gauge, image = MotionGauge(0.05), frames[0].image
    chosen = [x for x in range(0, 150, 3) if gauge.is_keyframe(image[:360, x : x + 480])]
    assert len(chosen) == 5
    assert all(30 <= b - a <= 33 for a, b in pairwise(chosen))  # 5% of a 600 px diagonal


def test_standing_still_through_noise_flicker_and_blackout_makes_no_keyframe(frames):
    gauge, image, rng = MotionGauge(0.05), frames[0].image, np.random.default_rng(0)
    gains = [0, 1, 1, 0.6, 1.2, 0, 0, 1, 1]
    noisy = [
        (image * gain + rng.normal(3, 3, image.shape)).clip(0, 255).astype(np.uint8)
        for gain in gains
    ]
    assert [gauge.is_keyframe(frame) for frame in noisy] == [False, True] + [False] * 7


def test_a_cut_makes_a_keyframe(frames):
    gauge = MotionGauge(0.5)
    assert gauge.is_keyframe(frames[0].image)
    assert gauge.is_keyframe(frames[0].image[::-1].copy())


def test_rendered_pure_rotation_and_a_repeated_image(solver, flight):
    start = flight.start
    turned = Viewpoint(
        start.position, start.world_from_camera @ pose([4, 9, 6], [0] * 3).rotation, start.focal
    )
    center, neighbor = flight.frames([start, turned])
    for frame, view in (neighbor, turned), (center, start):
        estimate = single_edge(solver, center, frame)
        assert estimate.status is Status.ROTATION_ONLY
        assert (
            estimate.neighbor_from_center.rotation_angle_to(
                pose_of(view).inverse() @ pose_of(start)
            )
            < 0.5
        )


@pytest.mark.parametrize("name", ["hololens_000", "strecha_castle_p19", "kitti_04"])
def test_a_real_image_warped_by_a_rotation(solver, name):
    folder, turn = sequence(name), pose([2, -8, 5], [0, 0, 0])
    frame = next(iter(DatasetRecording(Tum(folder)))).load()
    camera = frame.camera
    warp = camera.matrix @ turn.rotation @ np.linalg.inv(camera.matrix)
    warped = Frame(0, cv2.warpPerspective(frame.image, warp, (camera.width, camera.height)), camera)
    estimate = single_edge(solver, frame, warped)
    assert estimate.status is Status.ROTATION_ONLY
    assert estimate.neighbor_from_center.rotation_angle_to(turn) < 0.5


def test_unrelated_scenes_fail(solver, frames):
    others = (Flight(seed, 480, 360) for seed in (101, 102, 103))
    strangers = [solver.view(next(other.frames([other.start])), 1) for other in others]
    for frame in frames[::4]:
        star = solver.solve(solver.view(frame, 0), strangers)
        assert [edge.estimate.status for edge in star.edges] == [Status.FAILED] * 3
