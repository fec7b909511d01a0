"""The matcher's messages as the back end reads them, and snapshots in both directions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mvloma_ros.core.errors import InputError
from mvloma_ros.core.estimate import Estimate, Scale, Status
from mvloma_ros.core.limits import MAX_KEYPOINTS
from mvloma_ros.core.published import Key, PublishedEdge, PublishedKeyframe, PublishedStar, Snapshot
from mvloma_ros.core.star import Star
from mvloma_ros.io.calibration.cameras import camera_from_info
from mvloma_ros.io.images.decoding import stamp_ns
from mvloma_ros.io.messages.edges import (
    FORMAT_VERSION,
    SCALES,
    STATUSES,
    Factory,
    header_message,
    info_message,
    keyframe_message,
    nanoseconds,
    plain_message,
    pose_of_transform,
    star_message,
)


def as_published(star: Star, neighbors: Sequence[Key] | None = None) -> PublishedStar:
    """What a subscriber would make of it."""
    return star_of(star_message(plain_message, star), neighbors)


def star_of(message: Any, neighbors: Sequence[Key] | None = None) -> PublishedStar:
    """From StarEdges. The `neighbors` of a service's reply may be of other runs."""
    keys = neighbors or [Key(edge.run_id, edge.neighbor_id) for edge in message.edges]
    edges = [_edge_of(edge, key) for edge, key in zip(message.edges, keys, strict=True)]
    metric = any(edge.estimate.scale is Scale.METRIC for edge in edges)
    return PublishedStar(_keyframe_of(message, message.center, metric), edges)


def snapshot_of(message: Any) -> Snapshot:
    keyframe = _keyframe_of(message, message.keyframe, message.metric)
    camera = camera_from_info(message.camera, rectified=False)
    inside = (keyframe.keypoints >= -0.5) & (keyframe.keypoints <= (camera.width, camera.height))
    if not inside.all():
        raise InputError(f"a keypoint lies outside the {camera.width}x{camera.height} image")
    descriptor, jpeg = (
        np.array(message.descriptor, np.float32),
        np.array(message.image.data, np.uint8),
    )
    return Snapshot(
        keyframe, camera, descriptor, message.descriptor_space, jpeg, message.seeing_since
    )


def snapshot_message(make: Factory, snapshot: Snapshot) -> Any:
    keyframe, camera = snapshot.keyframe, snapshot.camera
    header = header_message(make, keyframe.stamp_ns, keyframe.frame_id)
    return make(
        "mvloma_msgs/msg/Snapshot",
        header=header,
        format_version=FORMAT_VERSION,
        run_id=keyframe.key.run_id,
        keyframe=keyframe_message(
            make, keyframe.key.id, header.stamp, camera, keyframe.keypoints, keyframe.inverse_depths
        ),
        metric=keyframe.metric,
        seeing_since=snapshot.seeing_since,
        camera=info_message(make, header, camera),
        image=make(
            "sensor_msgs/msg/CompressedImage", header=header, format="jpeg", data=snapshot.jpeg
        ),
        descriptor=snapshot.descriptor,
        descriptor_space=snapshot.descriptor_space,
    )


def _keyframe_of(message: Any, keyframe: Any, metric: bool) -> PublishedKeyframe:
    count, odd = divmod(len(keyframe.keypoints), 2)
    if count > MAX_KEYPOINTS:
        raise InputError(f"a keyframe has at most {MAX_KEYPOINTS} keypoints, not {count}")
    if odd or len(keyframe.inverse_depths) not in (0, count):
        raise InputError(
            f"{len(keyframe.keypoints)} keypoint coordinates do not fit "
            f"{len(keyframe.inverse_depths)} inverse depths; give x and y of each keypoint"
        )
    depths = keyframe.inverse_depths if len(keyframe.inverse_depths) else [np.nan] * count
    return PublishedKeyframe(
        Key(message.run_id, keyframe.id),
        stamp_ns(message),
        message.header.frame_id,
        np.array(keyframe.keypoints, np.float32).reshape(-1, 2),
        np.array(depths, np.float32),
        metric,
    )


def _edge_of(edge: Any, neighbor: Key) -> PublishedEdge:
    status, inliers = STATUSES[edge.status], np.asarray(edge.inliers, bool)
    estimate = Estimate(
        status,
        SCALES[edge.scale],
        None if status is Status.FAILED else pose_of_transform(edge.neighbor_from_center),
        inliers,
        np.reshape(edge.covariance, (6, 6)),
        float(np.float32(edge.parallax_degrees)),
    )
    return PublishedEdge(
        neighbor,
        nanoseconds(edge.neighbor_stamp),
        estimate,
        np.asarray(edge.center_indices, np.uint32)[inliers],
        np.asarray(edge.neighbor_indices, np.uint32)[inliers],
        np.asarray(edge.neighbor_pixels, np.float32).reshape(-1, 2)[inliers],
    )
