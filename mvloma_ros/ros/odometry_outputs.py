"""The tracker node's topics."""

from collections import deque
from typing import Any

import numpy as np
from mvloma_msgs.msg import Tracking
from nav_msgs.msg import Odometry, Path
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2

from mvloma_ros.core.local_map import LocalMap
from mvloma_ros.core.pose import Array
from mvloma_ros.core.settings import TrackerSettings
from mvloma_ros.core.star import Key
from mvloma_ros.io.messages.basics import header_message
from mvloma_ros.ros.convert import cloud_message, make_message, stamped_pose, xyz_message
from mvloma_ros.ros.frames import scaled_name
from mvloma_ros.tracking.fix import Fix, State

_PATH_POSES = 1000
_CLOUD_KEYFRAMES = 20
_STATES = {State.LOST: Tracking.LOST, State.TRACKING: Tracking.TRACKING, State.WEAK: Tracking.WEAK}


class OdometryOutputs:
    def __init__(self, node: Node, settings: TrackerSettings) -> None:
        # Two odometries drift apart, and so cannot share a frame.
        self._frame = settings.odom_frame + "_visual" * settings.external_odom
        self._odometry = node.create_publisher(Odometry, "mvloma/odometry", 10)
        self._tracking = node.create_publisher(Tracking, "mvloma/tracking", 10)
        self._path = node.create_publisher(Path, "mvloma/path", 1)
        self._cloud = node.create_publisher(PointCloud2, "mvloma/points", 1)
        self._poses: deque[Any] = deque(maxlen=_PATH_POSES)
        self._points: deque[Array] = deque(maxlen=_CLOUD_KEYFRAMES)
        self._drawn: Key | None = None

    def publish(self, fix: Fix, base: str, camera: str) -> None:
        stamped = stamped_pose(fix.stamp_ns, scaled_name(self._frame, fix.metric), fix.pose)
        odometry = Odometry(header=stamped.header, child_frame_id=base)
        odometry.pose.pose, odometry.pose.covariance = stamped.pose, fix.covariance.ravel()
        odometry.twist.twist.linear = xyz_message("Vector3", fix.twist[:3])
        odometry.twist.twist.angular = xyz_message("Vector3", fix.twist[3:])
        odometry.twist.covariance = fix.twist_covariance.ravel()
        self._odometry.publish(odometry)
        self.publish_state(fix, fix.state, camera)

    def publish_state(self, fix: Fix, state: State, camera: str) -> None:
        key = fix.tie.keyframe.key if fix.tie else Key(0, 0)
        message = Tracking(
            header=header_message(make_message, fix.stamp_ns, camera),
            format_version=Tracking.FORMAT_VERSION,
            run_id=key.run_id,
            keyframe_id=key.id,
            state=_STATES[state],
            metric=fix.metric,
        )
        self._tracking.publish(message)

    def draw(self, fix: Fix, local: LocalMap) -> None:
        """Once for each keyframe that the tracker has taken up."""
        key = local.keyframes[0].key
        if not (fix.map_pose and fix.tie and fix.tie.keyframe.key == key != self._drawn):
            return
        self._drawn = key
        stamped = stamped_pose(fix.stamp_ns, scaled_name(self._frame, fix.metric), fix.pose)
        if self._poses and self._poses[-1].header.frame_id != stamped.header.frame_id:
            self._poses.clear()
            self._points.clear()
        self._poses.append(stamped)
        self._points.append((fix.pose @ fix.map_pose.inverse()).apply(local.positions))
        if self._path.get_subscription_count():
            self._path.publish(Path(header=stamped.header, poses=list(self._poses)))
        if self._cloud.get_subscription_count():
            self._cloud.publish(cloud_message(stamped.header, np.concatenate(self._points)))
