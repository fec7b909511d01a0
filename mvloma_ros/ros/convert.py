"""Making rclpy messages."""

import array
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from mvloma_ros.frame import Frame
from mvloma_ros.io.messages import time_message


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
    camera, stamp = frame.camera, time_message(make_message, frame.stamp_ns)
    common = {
        "header": make_message("std_msgs/msg/Header", stamp=stamp, frame_id=frame.frame_id),
        "width": camera.width,
        "height": camera.height,
    }
    image = make_message(
        "sensor_msgs/msg/Image", encoding="mono8", step=camera.width, data=frame.image, **common
    )
    info = make_message(
        "sensor_msgs/msg/CameraInfo",
        distortion_model=camera.model,
        d=list(camera.distortion),
        k=camera.matrix.ravel(),
        r=np.eye(3).ravel(),
        p=np.c_[camera.matrix, np.zeros(3)].ravel(),
        **common,
    )
    return image, info
