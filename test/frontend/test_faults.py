"""The robot in view, blind spells, a full GPU, and limits."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from support import image_message

from mvloma_ros.core.errors import FrameError, InputError
from mvloma_ros.core.estimate import Status
from mvloma_ros.core.settings import Settings
from mvloma_ros.frontend.pipeline import FrontEnd
from mvloma_ros.frontend.solver import StarSolver
from mvloma_ros.io.recordings.decoder import FrameDecoder


def solver_with(**settings):
    return StarSolver(Settings(model="mvloma-xs", **settings))


def assert_true(star, frames, poses):
    truth = {frame.stamp_ns: pose for frame, pose in zip(frames, poses, strict=True)}
    for edge in star.edges:
        expected = truth[edge.neighbor_stamp_ns].inverse() @ truth[star.center.stamp_ns]
        assert edge.estimate.status is Status.OK
        assert edge.estimate.neighbor_from_center.angle_to(expected) < 4


def test_a_mask_keeps_keypoints_and_the_motion_gauge_off_the_robot(frames, poses, tmp_path):
    body = cv2.resize(np.random.default_rng(0).integers(0, 256, (30, 80), np.uint8), (640, 240))
    shown = [replace(f, image=np.vstack([f.image[:240], body]), depth=None) for f in frames]
    cv2.imwrite(
        str(tmp_path / "mask.jpg"),
        np.repeat([255, 0], 120 * 320).reshape(240, 320).astype(np.uint8),
    )
    stars = list(FrontEnd(solver_with(mask=str(tmp_path / "mask.jpg"), window=3)).stars(shown))
    assert len(stars) >= 4
    assert all(
        len(star.center.keypoints) > 500 and star.center.keypoints[:, 1].max() < 236
        for star in stars
    )
    assert_true(stars[-1], frames, poses)


def test_a_wrong_mask_is_named(frames, tmp_path):
    path = tmp_path / "mask.png"
    cv2.imwrite(str(path), np.zeros((100, 100), np.uint8))
    with pytest.raises(InputError, match="all black"):
        solver_with(mask=str(path))
    cv2.imwrite(str(path), np.ones((100, 100), np.uint8))
    with pytest.raises(FrameError, match="100x100, which does not fit the 640x480"):
        FrontEnd(solver_with(mask=str(path))).process(frames[0])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda image: 0 * image,
        lambda image: 0 * image + 255,
        lambda image: cv2.blur(image, (151, 151)),
    ],
    ids=["black", "saturated", "blurred"],
)
def test_a_frame_without_detail_gives_no_pose_and_the_next_one_works(frames, poses, spoil):
    front_end = FrontEnd(solver_with(keyframe_motion=0))
    front_end.process(frames[0])
    spoilt = front_end.process(replace(frames[1], image=spoil(frames[1].image)))
    assert spoilt is None or spoilt.edges[0].estimate.status is Status.FAILED
    star = front_end.process(frames[2])
    assert_true(replace(star, edges=star.edges[-1:]), frames, poses)


def test_a_blind_spell_is_marked_but_a_slow_camera_is_not(frames):
    for seconds, since in ([1, 1.1, 1.2, 3.3, 3.4], 3), ([1, 3, 5, 7, 9], 1):
        front_end = FrontEnd(solver_with(keyframe_motion=0, window=2))
        list(
            front_end.stars(
                replace(f, stamp_ns=int(s * 1e9)) for f, s in zip(frames, seconds, strict=False)
            )
        )
        assert front_end.seeing_since == since


def test_out_of_gpu_memory_the_star_is_matched_in_smaller_parts(frames, poses, monkeypatch):
    solver, sizes = solver_with(), []
    match = solver.matcher.match

    def cramped(center, neighbors):
        sizes.append(len(neighbors))
        if len(neighbors) > 2:
            raise torch.cuda.OutOfMemoryError
        return match(center, neighbors)

    monkeypatch.setattr(solver.matcher, "match", cramped)
    center, *others = (solver.view(frame, n) for n, frame in enumerate(frames[:6]))
    star = solver.solve(center, others)
    assert (sizes, solver.retries, len(star.edges)) == ([5, 2, 3, 1, 2], 2, 5)
    assert_true(star, frames, poses)


def test_past_the_limits_the_python_interface_refuses(solver, frames):
    with pytest.raises(InputError, match="at most 64 views, not 65"):
        solver.matcher.match(frames[0].image, [frames[1].image] * 64)
    with pytest.raises(InputError, match="past the limit"):
        solver.matcher.extract(np.broadcast_to(np.uint8(0), (10**5, 10**5)))
    with pytest.raises(InputError, match="max_keypoints <= 8192"):
        type(solver.matcher)("mvloma-xs", max_keypoints=10**6)


def test_one_neighbour_must_come_in_a_list(solver, frames):
    grey, colour = frames[1].image, np.dstack([frames[1].image] * 3)
    for neighbor in grey, colour, solver.matcher.extract(grey[:64, :64]):
        with pytest.raises(InputError, match="must be a list"):
            solver.matcher.match(frames[0].image, neighbor)


def test_a_thermal_camera_gives_the_same_poses(frames, poses):
    decoder = FrameDecoder()
    kelvin = (image_message((29000 + 3.0 * f.image).astype("u2"), "mono16") for f in frames)
    shown = [
        decoder.from_message(frame.stamp_ns, message, frame.camera)
        for frame, message in zip(frames[:5], kelvin, strict=False)
    ]
    *_, star = FrontEnd(solver_with()).stars(shown)
    assert len(star.edges) >= 3
    assert_true(star, frames, poses)
