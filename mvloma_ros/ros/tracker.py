"""The tracker node: StarEdges and the local map in, odometry out."""

from collections import deque
from typing import Any

import numpy as np
from mvloma_msgs.msg import LocalMap, StarEdges, Tracking
from nav_msgs.msg import Odometry, Path
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2
from tf2_msgs.msg import TFMessage

from mvloma_ros.core.pose import Array
from mvloma_ros.core.settings import TrackerSettings
from mvloma_ros.io.messages.edges import star_of
from mvloma_ros.io.messages.local_maps import local_map_of
from mvloma_ros.ros.convert import cloud_message, stamped_pose, tf_message, xyz_message
from mvloma_ros.ros.diagnostics import OK, WARN, Diagnostics
from mvloma_ros.ros.frames import Mount, Mounts, scaled_name
from mvloma_ros.ros.parameters import Parameters
from mvloma_ros.ros.process import STEADY
from mvloma_ros.tracking.tracker import Fix, State, Tracker, twist

_PATH_POSES = 1000
_CLOUD_KEYFRAMES = 20
_STATES = {State.LOST: Tracking.LOST, State.TRACKING: Tracking.TRACKING, State.WEAK: Tracking.WEAK}


class TrackerNode(Node):
    def __init__(self) -> None:
        super().__init__("tracker", automatically_declare_parameters_from_overrides=True)
        self._settings = Parameters(self, TrackerSettings).settings
        self._tracker, self._mounts = Tracker(), Mounts(self, self._settings)
        self._fix: Fix | None = None
        self._poses: deque[Any] = deque(maxlen=_PATH_POSES)
        self._points: deque[Array] = deque(maxlen=_CLOUD_KEYFRAMES)
        self._odometry = self.create_publisher(Odometry, "mvloma/odometry", 10)
        self._tracking = self.create_publisher(Tracking, "mvloma/tracking", 10)
        self._path = self.create_publisher(Path, "mvloma/path", 1)
        self._cloud = self.create_publisher(PointCloud2, "mvloma/points", 1)
        self._tf = self._settings.publish_tf and self.create_publisher(TFMessage, "/tf", 100)
        self._diagnostics = Diagnostics(self)
        self.create_subscription(LocalMap, "mvloma/local_map", self._on_local_map, 10)
        self.create_subscription(StarEdges, "mvloma/edges", self._on_star, 50)
        self.create_timer(1.0, self._report, clock=STEADY)

    def _on_local_map(self, message: Any) -> None:
        self._tracker.take_up(local_map_of(message))

    def _on_star(self, message: Any) -> None:
        star = star_of(message)
        self._tracker.origin = self._mounts.of(star.center.frame_id, star.center.metric).origin
        if (fix := self._tracker.add(star)) is None:
            return
        self._fix = fix
        self._tracking.publish(
            Tracking(
                header=message.header,
                format_version=Tracking.FORMAT_VERSION,
                run_id=message.run_id,
                keyframe_id=message.center.id,
                state=_STATES[fix.state],
                metric=fix.metric,
            )
        )
        if fix.state is not State.LOST:
            self._publish(fix, self._mounts.of(star.center.frame_id, fix.metric))

    def _publish(self, fix: Fix, mount: Mount) -> None:
        pose = fix.keyframe.world_from_camera @ mount.camera_from_base
        frame = scaled_name(self._settings.odom_frame, fix.metric)
        stamped = stamped_pose(fix.keyframe.stamp_ns, frame, pose)
        odometry = Odometry(header=stamped.header, child_frame_id=mount.base)
        odometry.pose.pose = stamped.pose
        odometry.pose.covariance = fix.drift.covariance(pose.translation).ravel()
        velocity, covariance = twist(fix, mount.camera_from_base)
        odometry.twist.twist.linear = xyz_message("Vector3", velocity[:3])
        odometry.twist.twist.angular = xyz_message("Vector3", velocity[3:])
        odometry.twist.covariance = covariance.ravel()
        self._odometry.publish(odometry)
        if self._tf:
            self._tf.publish(tf_message(stamped.header, mount.base, pose))
        if self._poses and self._poses[-1].header.frame_id != frame:
            self._poses.clear()
            self._points.clear()
        self._poses.append(stamped)
        self._points.append(fix.points)
        if self._path.get_subscription_count():
            self._path.publish(Path(header=stamped.header, poses=list(self._poses)))
        if self._cloud.get_subscription_count():
            self._cloud.publish(cloud_message(stamped.header, np.concatenate(self._points)))

    def _report(self) -> None:
        fix = self._fix
        if fix is None:
            self._diagnostics.publish(OK, "waiting for edges; the camera has to move", {})
        else:
            level = WARN if fix.state is State.LOST else OK
            self._diagnostics.publish(level, fix.state.value, {"metric": fix.metric})


make_node = TrackerNode
