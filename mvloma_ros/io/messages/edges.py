"""mvloma_msgs/StarEdges, for rclpy and for rosbags alike."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.estimate import Scale, Status
from mvloma_ros.core.pose import Pose
from mvloma_ros.core.star import Edge, Star
from mvloma_ros.io.messages.edge_lines import EdgeRecord

STAR_EDGES = "mvloma_msgs/msg/StarEdges"
FORMAT_VERSION = 1
# In the order of the constants in Edge.msg.
STATUSES = (Status.FAILED, Status.OK, Status.ROTATION_ONLY, Status.AMBIGUOUS)
SCALES = (Scale.UNIT, Scale.STAR, Scale.METRIC)

Factory = Callable[..., Any]
"""Makes a message from its type's name and its fields. Arrays come as flat NumPy arrays."""


def plain_message(_: str, **fields: Any) -> Any:
    """A factory for messages that stay in this process."""
    return SimpleNamespace(**fields)


def nanoseconds(time: Any) -> int:
    return int(time.sec) * 10**9 + int(time.nanosec)


def time_message(make: Factory, stamp_ns: int) -> Any:
    seconds, rest = divmod(stamp_ns, 10**9)
    return make("builtin_interfaces/msg/Time", sec=seconds, nanosec=rest)


def header_message(make: Factory, stamp_ns: int, frame_id: str) -> Any:
    return make("std_msgs/msg/Header", stamp=time_message(make, stamp_ns), frame_id=frame_id)


def info_message(make: Factory, header: Any, camera: Camera) -> Any:
    whole = dict.fromkeys(("x_offset", "y_offset", "height", "width"), 0)
    return make(
        "sensor_msgs/msg/CameraInfo",
        header=header,
        width=camera.width,
        height=camera.height,
        distortion_model=camera.model,
        d=np.array(camera.distortion, np.float64),
        k=camera.matrix.ravel(),
        r=np.eye(3).ravel(),
        p=np.c_[camera.matrix, np.zeros(3)].ravel(),
        binning_x=0,
        binning_y=0,
        roi=make("sensor_msgs/msg/RegionOfInterest", do_rectify=False, **whole),
    )


def keyframe_message(
    make: Factory,
    keyframe_id: int,
    stamp: Any,
    camera: Camera,
    keypoints: NDArray[np.float32],
    inverse_depths: NDArray[Any],
) -> Any:
    return make(
        "mvloma_msgs/msg/Keyframe",
        id=keyframe_id,
        stamp=stamp,
        width=camera.width,
        height=camera.height,
        keypoints=keypoints.astype(np.float32).ravel(),
        inverse_depths=inverse_depths.astype(np.float32),
    )


def star_message(make: Factory, star: Star) -> Any:
    keyframe, frame = star.center, star.center.frame
    header = header_message(make, frame.stamp_ns, frame.frame_id)
    center = keyframe_message(
        make, keyframe.id, header.stamp, frame.camera, keyframe.keypoints, star.inverse_depths
    )
    return make(
        STAR_EDGES,
        header=header,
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
        neighbor_from_center=transform_message(make, estimate.neighbor_from_center),
        covariance=estimate.covariance.ravel(),
        parallax_degrees=estimate.parallax,
        center_indices=matches.center_indices.astype(np.uint32),
        neighbor_indices=matches.neighbor_indices.astype(np.uint32),
        center_pixels=matches.center_pixels.astype(np.float32).ravel(),
        neighbor_pixels=matches.neighbor_pixels.astype(np.float32).ravel(),
        confidence=matches.confidence.astype(np.float32),
        inliers=estimate.inliers.astype(np.uint8),
    )


def transform_message(make: Factory, pose: Pose | None) -> Any:
    """Without a pose even the quaternion is zero, so that nothing takes it for the identity."""
    tx, ty, tz = pose.translation.tolist() if pose else (0.0,) * 3
    x, y, z, w = pose.quat_xyzw.tolist() if pose else (0.0,) * 4
    return make(
        "geometry_msgs/msg/Transform",
        translation=make("geometry_msgs/msg/Vector3", x=tx, y=ty, z=tz),
        rotation=make("geometry_msgs/msg/Quaternion", x=x, y=y, z=z, w=w),
    )


def pose_of_transform(transform: Any) -> Pose:
    t, q = transform.translation, transform.rotation
    return Pose.from_quat_xyzw([q.x, q.y, q.z, q.w], [t.x, t.y, t.z])


def edge_record(edge: Any) -> EdgeRecord:
    """From an mvloma_msgs/Edge."""
    t, q = edge.neighbor_from_center.translation, edge.neighbor_from_center.rotation
    status = STATUSES[edge.status]
    failed = status is Status.FAILED
    return EdgeRecord(
        center_stamp_ns=nanoseconds(edge.center_stamp),
        neighbor_stamp_ns=nanoseconds(edge.neighbor_stamp),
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
