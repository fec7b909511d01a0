"""The standard messages inside ours, for rclpy and for rosbags alike."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.pose import Pose

Factory = Callable[..., Any]
"""Makes a message from its type's name and its fields. Arrays come as flat NumPy arrays."""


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
