from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import drop_of, image_message, info_message

from mvloma_ros.core.camera import Camera
from mvloma_ros.io.recordings.assembly import FrameAssembler

CAMERA = Camera(8, 6, 10, 10, 4, 3)
STEP_NS = 100_000_000


def feed(assembler, script):
    """`i3` is an image at time 3, `d3` its depth, and `c3:20` a CameraInfo with fx = 20."""
    entries = []
    for word in script.split():
        time, _, value = word[1:].partition(":")
        stamp, value = int(time) * STEP_NS, int(value or 10)
        if word[0] == "i":
            assembler.add_image(image_message(np.zeros((6, 8), np.uint8), "mono8", stamp), stamp)
        elif word[0] == "d":
            assembler.add_depth(
                image_message(np.full((6, 8), value, np.float32), "32FC1", stamp), stamp
            )
        else:
            assembler.add_info(info_message(replace(CAMERA, fx=value), stamp))
        entries += assembler.ready()
    return entries


@pytest.mark.parametrize(
    ("script", "focals", "waiting"),
    [
        ("c0:11 i1 i2 i3", [11, 11, 11], 0),
        ("i1 c77:11 i2 c78:12 i3", [11, 11, 12], 0),
        ("c1:11 i1 i2 i3 c4:12 i4", [11, 11, 11, 12], 0),
        ("i1 c1:11 i2 c2:12 i3 c3:13", [11, 12, 13], 0),
        ("c1:11 c2:12 c3:13 i1 i2 i3", [11, 12, 13], 0),
        ("i1 c1:11 i2", [11], 1),
        ("i1 c1:11 i2 i3 c3:13 i4 c4:14", [11, 11, 11, 14], 0),
        ("i1 c1:11 i20 c20:12 i1 c1:13", [11, 12, 13], 0),
    ],
    ids=["once", "other stamps", "slower", "after", "ahead", "awaited", "one lost", "time jump"],
)
def test_each_image_gets_its_calibration(script, focals, waiting):
    assembler = FrameAssembler(rectified=False)
    assert [entry.load().camera.fx for entry in feed(assembler, script)] == focals
    assert assembler.waiting == waiting


def test_an_image_without_calibration_comes_out_as_uncalibrated():
    first, second = feed(FrameAssembler(rectified=False), "i1 i2 c2")
    assert drop_of(first.load) == "uncalibrated: the camera is uncalibrated: no CameraInfo has come"
    assert second.load().camera == CAMERA


def test_a_given_camera_replaces_camera_info():
    entries = feed(FrameAssembler(False, CAMERA), "i1 c1:11 i2")
    assert [entry.load().camera for entry in entries] == [CAMERA, CAMERA]


@pytest.mark.parametrize(
    ("script", "metres"),
    [
        ("i1 d1:1 i20 d20:2 i1 d1:3 i2 d2:4", [1, 2, 3, 4]),
        ("d1:1 i1 d20:2 d1:3 i20 i1", [1, 2, 3]),
        ("i1 d1:1 i20 i1 d20:2 d1:3", [1, 2, 3]),
        ("i1 d1:1 i20 d20:2 i21 i1 d1:3", [1, 2, None, 3]),
        ("i20 i1 d1:3 i2 d2:4", [None, 3, 4]),
    ],
)
def test_depth_stays_paired_when_time_jumps_back(script, metres):
    frames = [entry.load() for entry in feed(FrameAssembler(False, CAMERA, depth=True), script)]
    assert [None if frame.depth is None else frame.depth[0, 0] for frame in frames] == metres


@given(st.lists(st.tuples(st.sampled_from("icd"), st.integers(0, 30)), max_size=40), st.booleans())
def test_every_image_comes_out_once_and_in_order(events, depth):
    assembler = FrameAssembler(rectified=False, depth=depth)
    entries = feed(assembler, " ".join(f"{kind}{time}" for kind, time in events))
    stamps = [time * STEP_NS for kind, time in events if kind == "i"]
    assert len(stamps) - len(entries) == assembler.waiting <= (9 if depth else 1)
    assert [entry.stamp_ns for entry in [*entries, *assembler.ready(flush=True)]] == stamps


def timed(stamps, depth_stamps=None):
    """Images arrive each 0.1 s from 7 s on, and their depth 5 ms later. All is in milliseconds."""
    assembler, entries = FrameAssembler(False, CAMERA, depth=bool(depth_stamps)), []
    for n, stamp in enumerate(stamps):
        image = image_message(np.zeros((6, 8), np.uint8), "mono8", stamp * 10**6)
        assembler.add_image(image, (7000 + 100 * n) * 10**6)
        if depth_stamps:
            depth = image_message(np.full((6, 8), n + 1, "f4"), "32FC1", depth_stamps[n] * 10**6)
            assembler.add_depth(depth, (7005 + 100 * n) * 10**6)
        entries += assembler.ready()
    return [entry.load() for entry in [*entries, *assembler.ready(flush=True)]]


@pytest.mark.parametrize(
    ("stamps", "expected"),
    [
        ([0, 0, 0], [7000, 7100, 7200]),
        ([0, 40, 80], [0, 40, 80]),
        ([500, 600, 0, 800], [500, 600, 700, 800]),
        ([9] * 5, [9, 9, 9, 309, 409]),
        ([5, 9, 9, 9, 9, 9], [5, 9, 9, 9, 9, 9]),
    ],
    ids=["zero", "a clock's start", "a stray zero", "stuck", "paused"],
)
def test_the_time_of_arrival_stands_in_for_a_missing_stamp(stamps, expected):
    frames = timed(stamps)
    assert [frame.stamp_ns // 10**6 for frame in frames] == expected
    assert [f.restamped for f in frames] == [a != b for a, b in zip(stamps, expected, strict=True)]


@pytest.mark.parametrize("images", [[0, 0, 0], [0, 100, 200], [500, 600, 700]])
@pytest.mark.parametrize("same", [True, False])
def test_depth_is_paired_whichever_stream_has_no_stamps(images, same):
    depths = images if same else [0, 0, 0] if any(images) else [500, 600, 700]
    metres = [None if f.depth is None else f.depth[0, 0] for f in timed(images, depths)]
    assert metres[1:] == [2, 3]
    assert metres[0] == 1 or not same
