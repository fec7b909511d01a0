"""Making rclpy messages."""

import array
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvloma_ros.core.frame import Frame
from mvloma_ros.core.pose import Array, Pose
from mvloma_ros.io.messages.basics import header_message, info_message, transform_message


@cache
def message_type(name: str) -> Any:
    package, kind, class_name = name.split("/")
    return getattr(import_module(f"{package}.{kind}"), class_name)


def make_message(name: str, **fields: Any) -> Any:
    """Arrays go in as bytes: given an ndarray, rclpy would check it number by number."""
    for field, value in fields.items():
        if isinstance(value, np.ndarray) and value.dtype != np.float64:
            fields[field] = array.array(value.dtype.char, value.tobytes())
    return message_type(name)(**fields)


def camera_messages(frame: Frame) -> tuple[Any, Any]:
    """The Image and the CameraInfo that a camera driver would publish."""
    header = header_message(make_message, frame.stamp_ns, frame.frame_id)
    return image_message(header, frame.image), info_message(make_message, header, frame.camera)


def depth_message(frame: Frame) -> Any:
    """In whole millimetres, as a depth camera's driver publishes it."""
    assert frame.depth is not None
    header = header_message(make_message, frame.stamp_ns, frame.frame_id)
    millimetres = np.nan_to_num(1000 * frame.depth).round().clip(0, 2**16 - 1).astype("<u2")
    message = image_message(header, millimetres.view(np.uint8))
    message.encoding, message.width = "16UC1", frame.depth.shape[1]
    return message


def image_message(header: Any, pixels: NDArray[np.uint8]) -> Any:
    """Grey [H, W] or BGR [H, W, 3]."""
    return make_message(
        "sensor_msgs/msg/Image",
        header=header,
        width=pixels.shape[1],
        height=pixels.shape[0],
        encoding="mono8" if pixels.ndim == 2 else "bgr8",
        step=pixels[0].size,
        data=pixels,
    )


def xyz_message(kind: str, vector: Array) -> Any:
    """`kind` is Point or Vector3."""
    x, y, z = vector.tolist()
    return make_message(f"geometry_msgs/msg/{kind}", x=x, y=y, z=z)


def stamped_pose(stamp_ns: int, frame_id: str, pose: Pose) -> Any:
    x, y, z, w = pose.quat_xyzw.tolist()
    inner = make_message(
        "geometry_msgs/msg/Pose",
        position=xyz_message("Point", pose.translation),
        orientation=make_message("geometry_msgs/msg/Quaternion", x=x, y=y, z=z, w=w),
    )
    header = header_message(make_message, stamp_ns, frame_id)
    return make_message("geometry_msgs/msg/PoseStamped", header=header, pose=inner)


def pose_of_message(pose: Any) -> Pose:
    t, q = pose.position, pose.orientation
    return Pose.from_quat_xyzw([q.x, q.y, q.z, q.w], [t.x, t.y, t.z])


def tf_message(header: Any, child: str, pose: Pose) -> Any:
    stamped = make_message(
        "geometry_msgs/msg/TransformStamped",
        header=header,
        child_frame_id=child,
        transform=transform_message(make_message, pose),
    )
    return make_message("tf2_msgs/msg/TFMessage", transforms=[stamped])


def cloud_message(header: Any, points: Array) -> Any:
    field = message_type("sensor_msgs/msg/PointField")
    return make_message(
        "sensor_msgs/msg/PointCloud2",
        header=header,
        height=1,
        width=len(points),
        fields=[
            field(name=name, offset=4 * axis, datatype=field.FLOAT32, count=1)
            for axis, name in enumerate("xyz")
        ],
        point_step=12,
        row_step=12 * len(points),
        data=np.ascontiguousarray(points, "<f4").view(np.uint8),
        is_dense=True,
    )
