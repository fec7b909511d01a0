"""Wheel odometry, as poses of the base."""

import time
from typing import Any

import numpy as np
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data

from mvloma_ros.core.errors import InputError
from mvloma_ros.core.pose_history import PoseHistory
from mvloma_ros.core.settings import RobotSettings
from mvloma_ros.io.images.decoding import stamp_ns
from mvloma_ros.ros.convert import pose_of_message
from mvloma_ros.ros.frames import Mounts
from mvloma_ros.ros.health import RECENT_SECONDS


class Wheels:
    def __init__(
        self, node: Node, mounts: Mounts, poses: PoseHistory, settings: RobotSettings
    ) -> None:
        self._mounts, self._poses, self._heard = mounts, poses, time.monotonic()
        self._unjoined = ""
        self._subscription = settings.wheel_odometry and node.create_subscription(
            Odometry, "wheel/odometry", self._on_odometry, qos_profile_sensor_data
        )

    def problems(self) -> list[str]:
        if not self._subscription:
            return []
        topic = self._subscription.topic_name
        if time.monotonic() - self._heard > RECENT_SECONDS:
            return [f"nothing on {topic}; start the robot's odometry, or set wheel_odometry_topic"]
        if self._unjoined:
            return [
                f"{topic} is not used, since /tf_static does not join its child frame "
                f"{self._unjoined} to the camera; publish that transform"
            ]
        return []

    def _on_odometry(self, message: Any) -> None:
        self._heard, at, turn = (
            time.monotonic(),
            message.pose.pose.position,
            message.pose.pose.orientation,
        )
        numbers = at.x, at.y, at.z, turn.x, turn.y, turn.z, turn.w
        if not (np.isfinite(numbers).all() and any(numbers[3:])):
            raise InputError("the wheel odometry has no valid pose; fill in pose.pose")
        if not self._mounts.camera:
            return
        child_from_base = self._mounts.from_base(message.child_frame_id)
        self._unjoined = "" if child_from_base else repr(message.child_frame_id)
        if child_from_base:
            self._poses.add(stamp_ns(message), pose_of_message(message.pose.pose) @ child_from_base)
