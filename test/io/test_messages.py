"""Stars and snapshots through real CDR and back, by rosbags and by rclpy."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import pose, ros_module

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.errors import InputError
from mvloma_ros.core.estimate import Estimate, Scale, Status
from mvloma_ros.core.frame import Frame
from mvloma_ros.core.matches import Matches
from mvloma_ros.core.published import Key, PublishedKeyframe, Snapshot
from mvloma_ros.core.star import Edge, Keyframe, StageTimes, Star
from mvloma_ros.io.messages.edge_bag import typestore
from mvloma_ros.io.messages.edges import plain_message, star_message
from mvloma_ros.io.messages.published import snapshot_message, snapshot_of, star_of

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


def random_edge(rng, neighbor, status, scale, count):
    indices, weights = rng.integers(0, 30, (2, count)), rng.random((2, count), np.float32)
    estimate = Estimate.failed(count)
    if status is not Status.FAILED:
        moved = pose(rng.normal(0, 90, 3), rng.normal(size=3))
        estimate = Estimate(status, scale, moved, rng.random(count) < 0.7, rng.random((6, 6)), 2.5)
    return Edge(
        neighbor, Matches(*indices, pixels(rng, count), pixels(rng, count), *weights), estimate
    )


@given(
    SEEDS,
    IDS,
    st.tuples(IDS, STAMPS),
    st.lists(
        st.tuples(IDS, STAMPS, st.sampled_from(Status), st.sampled_from(Scale), COUNTS), max_size=4
    ),
)
def test_a_star_comes_back_as_it_was_sent(sent, seed, run_id, center, spokes):
    rng = np.random.default_rng(seed)

    def keyframe(number, stamp_ns):
        return Keyframe(
            number, Frame(stamp_ns, np.zeros((48, 64), np.uint8), CAMERA), pixels(rng, 30)
        )

    edges = [random_edge(rng, keyframe(*spoke[:2]), *spoke[2:]) for spoke in spokes]
    star = Star(run_id, keyframe(*center), edges, depths(rng, 30), StageTimes(1.0, 2.0, 3.0))
    heard = star_of(sent(star_message, star))
    assert (heard.center.key, heard.center.stamp_ns) == ((run_id, center[0]), center[1])
    np.testing.assert_equal(
        [heard.center.keypoints, heard.center.inverse_depths],
        [star.center.keypoints, star.inverse_depths],
    )
    for ours, theirs in zip(edges, heard.edges, strict=True):
        assert (theirs.neighbor, theirs.stamp_ns) == (
            (run_id, ours.neighbor.id),
            ours.neighbor.frame.stamp_ns,
        )
        expected, found = vars(ours.estimate).copy(), vars(theirs.estimate).copy()
        if moved := expected.pop("neighbor_from_center"):
            np.testing.assert_allclose(
                found["neighbor_from_center"].difference(moved), 0, atol=1e-12
            )
        assert bool(found.pop("neighbor_from_center")) == bool(moved)
        np.testing.assert_equal(found, expected)
        for name in "center_indices", "neighbor_indices", "neighbor_pixels":
            np.testing.assert_equal(
                getattr(theirs, name), getattr(ours.matches, name)[ours.estimate.inliers]
            )


def random_snapshot(seed=0, run_id=0, number=0, stamp_ns=0, count=3, metric=False):
    rng = np.random.default_rng(seed)
    keyframe = PublishedKeyframe(
        Key(run_id, number),
        stamp_ns,
        "kamera_\u00fc",
        pixels(rng, count),
        depths(rng, count),
        metric,
    )
    return Snapshot(
        keyframe,
        CAMERA,
        rng.random(9, np.float32),
        "space",
        rng.integers(0, 256, 50, np.uint8),
        number // 2,
    )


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
    message = snapshot_message(plain_message, random_snapshot())
    message.keyframe.keypoints = keypoints
    with pytest.raises(InputError, match=cause):
        snapshot_of(message)
