"""Stars and snapshots through real CDR and back, by rosbags and by rclpy."""

import dataclasses
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import pose, ros_module

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.errors import InputError
from mvloma_ros.core.estimate import Estimate, Scale, Status
from mvloma_ros.core.keyframe_request import KeyframeRequest
from mvloma_ros.core.local_map import LocalMap, Placed
from mvloma_ros.core.matches import Matches
from mvloma_ros.core.pose import Pose
from mvloma_ros.core.star import Edge, Key, Keyframe, Snapshot, StageTimes, Star
from mvloma_ros.io.messages.edge_bag import typestore
from mvloma_ros.io.messages.edges import star_message, star_of
from mvloma_ros.io.messages.keyframe_requests import request_message, request_of
from mvloma_ros.io.messages.local_maps import local_map_message, local_map_of
from mvloma_ros.io.messages.snapshots import snapshot_message, snapshot_of

CAMERA = Camera(64, 48, 50, 51, 31, 23, "equidistant", (0.1, 0.01, 0.0, 0.0))
IDS, STAMPS = st.integers(0, 2**64 - 1), st.integers(0, 2**31 * 10**9 - 1)
SEEDS, COUNTS = st.integers(0, 99), st.integers(0, 30)


@pytest.fixture(scope="module", params=["rosbags", "rclpy"])
def sent(request):
    """Builds a message with the library's own types, and returns what a subscriber gets."""
    if request.param == "rosbags":
        store = typestore()

        def through_rosbags(build, value):
            message = build(lambda name, **fields: store.types[name](**fields), value)
            data = store.serialize_cdr(message, message.__msgtype__)
            return store.deserialize_cdr(data, message.__msgtype__)

        return through_rosbags
    cdr = ros_module("rclpy.serialization")
    from mvloma_ros.ros.convert import make_message

    def through_rclpy(build, value):
        message = build(make_message, value)
        return cdr.deserialize_message(cdr.serialize_message(message), type(message))

    return through_rclpy


def pixels(rng, count):
    return rng.uniform(0, 47, (count, 2)).astype(np.float32)


def depths(rng, count):
    return np.where(rng.random(count) < 0.3, np.nan, rng.random(count)).astype(np.float32)


def random_edge(rng, neighbor, stamp_ns, status, scale, count):
    indices, weights = rng.integers(0, 30, (2, count)), rng.random((2, count), np.float32)
    estimate = Estimate.failed(count)
    if status is not Status.FAILED:
        moved = pose(rng.normal(0, 90, 3), rng.normal(size=3))
        estimate = Estimate(status, scale, moved, rng.random(count) < 0.7, rng.random((6, 6)), 2.5)
    return Edge(
        neighbor,
        stamp_ns,
        Matches(*indices, pixels(rng, count), pixels(rng, count), *weights),
        estimate,
    )


@given(
    SEEDS,
    IDS,
    st.tuples(IDS, STAMPS),
    st.lists(
        st.tuples(
            st.booleans(), IDS, STAMPS, st.sampled_from(Status), st.sampled_from(Scale), COUNTS
        ),
        max_size=4,
    ),
)
def test_a_star_comes_back_as_it_was_sent(sent, seed, run_id, center, spokes):
    rng = np.random.default_rng(seed)
    edges = [
        random_edge(rng, Key(run_id ^ other_run, number), *rest)
        for other_run, number, *rest in sorted(spokes, key=lambda spoke: spoke[0])
    ]
    metric = any(edge.estimate.scale is Scale.METRIC for edge in edges)
    keyframe = random_snapshot(seed, run_id, *center, 30, metric).keyframe
    star = Star(keyframe, edges, StageTimes(1.0, 2.0, 3.0))
    message = sent(star_message, star)
    assert {edge.neighbor_run_id for edge in message.edges} <= {run_id}
    assert_same(star_of(message), star)


def assert_same(ours, theirs):
    """Rotations go through a quaternion."""
    if isinstance(ours, Pose):
        np.testing.assert_allclose(ours.difference(theirs), 0, atol=1e-12)
    elif dataclasses.is_dataclass(ours):
        assert_same([*vars(ours).values()], [*vars(theirs).values()])
    elif isinstance(ours, list):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_equal(ours, theirs)


@given(SEEDS, IDS, STAMPS, COUNTS)
def test_a_local_map_comes_back_as_it_was_sent(sent, seed, number, stamp_ns, count):
    rng = np.random.default_rng(seed)
    moved = pose(rng.normal(0, 90, 3), rng.normal(size=3))
    placed = Placed(Key(number, 3), stamp_ns, CAMERA, moved, depths(rng, count), 2.5)
    points = rng.integers(0, 2**40, count), rng.integers(-9, 9, (count, 3)) / 4, pixels(rng, count)
    local = LocalMap(7, True, dataclasses.replace(CAMERA, fx=49.0), [placed] * 2, *points)
    for frame, detached in ("map", False), ("site_detached_unscaled", True):
        heard = sent(partial(local_map_message, frame_id=frame, camera_frame="camera"), local)
        assert_same(local_map_of(heard), dataclasses.replace(local, detached=detached))


@given(STAMPS, st.booleans(), st.sampled_from([None, np.eye(3, 5, dtype=np.uint8)]))
def test_a_keyframe_request_comes_back_as_it_was_sent(sent, stamp_ns, sure, moving):
    request = KeyframeRequest(stamp_ns, stamp_ns // 2, sure=sure, moving=moving)
    assert_same(request_of(sent(partial(request_message, frame_id="camera"), request)), request)


def random_snapshot(seed=0, run_id=0, number=0, stamp_ns=0, count=3, metric=False):
    rng = np.random.default_rng(seed)
    points = pixels(rng, count), depths(rng, count), metric, depths(rng, count)
    keyframe = Keyframe(Key(run_id, number), stamp_ns, "kamera_\u00fc", CAMERA, *points)
    jpeg = rng.integers(0, 256, 50, np.uint8)
    return Snapshot(keyframe, rng.random(9, np.float32), "space", jpeg, number // 2)


@given(st.builds(random_snapshot, SEEDS, IDS, IDS, STAMPS, COUNTS, st.booleans()))
def test_a_snapshot_comes_back_as_it_was_sent(sent, snapshot):
    heard = snapshot_of(sent(snapshot_message, snapshot))
    np.testing.assert_equal(dataclasses.asdict(heard), dataclasses.asdict(snapshot))


@pytest.mark.parametrize(
    ("keypoints", "cause"),
    [
        ([1.0] * 20000, "at most 8192"),
        ([1.0] * 5, "do not fit"),
        ([np.nan] * 6, "outside"),
        ([99.0] * 6, "outside"),
    ],
)
def test_a_bad_snapshot_is_named(keypoints, cause):
    message = snapshot_message(lambda _, **fields: SimpleNamespace(**fields), random_snapshot())
    message.keyframe.keypoints = keypoints
    with pytest.raises(InputError, match=cause):
        snapshot_of(message)
