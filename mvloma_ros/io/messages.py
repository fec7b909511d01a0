"""mvloma_msgs/StarEdges, for rclpy and for rosbags alike."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mvloma_ros.geometry.estimate import Scale, Status
from mvloma_ros.geometry.pose import Pose
from mvloma_ros.io.results import EdgeRecord
from mvloma_ros.star import Edge, Star

STAR_EDGES = "mvloma_msgs/msg/StarEdges"
FORMAT_VERSION = 1
# In the order of the constants in Edge.msg.
STATUSES = (Status.FAILED, Status.OK, Status.ROTATION_ONLY, Status.AMBIGUOUS)
SCALES = (Scale.UNIT, Scale.STAR, Scale.METRIC)

Factory = Callable[..., Any]
"""Makes a message from its type's name and its fields. Arrays come as flat NumPy arrays."""


def time_message(make: Factory, stamp_ns: int) -> Any:
    seconds, nanoseconds = divmod(stamp_ns, 10**9)
    return make("builtin_interfaces/msg/Time", sec=seconds, nanosec=nanoseconds)


def star_message(make: Factory, star: Star) -> Any:
    frame = star.center.frame
    stamp = time_message(make, frame.stamp_ns)
    center = make(
        "mvloma_msgs/msg/Keyframe",
        id=star.center.id,
        stamp=stamp,
        width=frame.camera.width,
        height=frame.camera.height,
        keypoints=star.center.keypoints.astype(np.float32).ravel(),
        inverse_depths=star.inverse_depths.astype(np.float32),
    )
    return make(
        STAR_EDGES,
        header=make("std_msgs/msg/Header", stamp=stamp, frame_id=frame.frame_id),
        format_version=FORMAT_VERSION,
        run_id=star.run_id,
        center=center,
        edges=[_edge_message(make, star, edge) for edge in star.edges],
        features_ms=star.times.features,
        matching_ms=star.times.matching,
        poses_ms=star.times.poses,
    )


def _edge_message(make: Factory, star: Star, edge: Edge) -> Any:
    matches, estimate = edge.matches, edge.estimate
    return make(
        "mvloma_msgs/msg/Edge",
        status=STATUSES.index(estimate.status),
        scale=SCALES.index(estimate.scale),
        run_id=star.run_id,
        center_id=star.center.id,
        neighbor_id=edge.neighbor.id,
        center_stamp=time_message(make, star.center.frame.stamp_ns),
        neighbor_stamp=time_message(make, edge.neighbor.frame.stamp_ns),
        neighbor_from_center=_transform_message(make, estimate.neighbor_from_center),
        covariance=estimate.covariance.ravel(),
        parallax_degrees=estimate.parallax,
        center_indices=matches.center_indices.astype(np.uint32),
        neighbor_indices=matches.neighbor_indices.astype(np.uint32),
        center_pixels=matches.center_pixels.astype(np.float32).ravel(),
        neighbor_pixels=matches.neighbor_pixels.astype(np.float32).ravel(),
        confidence=matches.confidence.astype(np.float32),
        inliers=estimate.inliers.astype(np.uint8),
    )


def _transform_message(make: Factory, pose: Pose | None) -> Any:
    """Without a pose even the quaternion is zero, so that nothing takes it for the identity."""
    tx, ty, tz = pose.translation.tolist() if pose else (0.0,) * 3
    x, y, z, w = pose.quat_xyzw.tolist() if pose else (0.0,) * 4
    return make(
        "geometry_msgs/msg/Transform",
        translation=make("geometry_msgs/msg/Vector3", x=tx, y=ty, z=tz),
        rotation=make("geometry_msgs/msg/Quaternion", x=x, y=y, z=z, w=w),
    )


def edge_record(edge: Any) -> EdgeRecord:
    """From an mvloma_msgs/Edge."""
    t, q = edge.neighbor_from_center.translation, edge.neighbor_from_center.rotation
    status = STATUSES[edge.status]
    failed = status is Status.FAILED
    return EdgeRecord(
        center_stamp_ns=edge.center_stamp.sec * 10**9 + edge.center_stamp.nanosec,
        neighbor_stamp_ns=edge.neighbor_stamp.sec * 10**9 + edge.neighbor_stamp.nanosec,
        status=status,
        scale=SCALES[edge.scale],
        num_matches=len(edge.inliers),
        num_inliers=int(np.count_nonzero(edge.inliers)),
        rotation_xyzw=None if failed else [q.x, q.y, q.z, q.w],
        translation=None if failed else [t.x, t.y, t.z],
        parallax_degrees=edge.parallax_degrees,
        covariance=np.asarray(edge.covariance).tolist(),
        run_id=edge.run_id,
        center_id=edge.center_id,
        neighbor_id=edge.neighbor_id,
    )
