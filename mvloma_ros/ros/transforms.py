"""map -> odom -> base on /tf. Stamps are the sensors', so any clock will do, or a paused bag."""

import time
from collections import deque
from typing import Any

from rclpy.node import Node
from tf2_msgs.msg import TFMessage

from mvloma_ros.core.frame import TIME_JUMP_NS
from mvloma_ros.core.pose import Pose
from mvloma_ros.core.pose_history import PoseHistory
from mvloma_ros.core.settings import TrackerSettings
from mvloma_ros.io.calibration.tf_tree import plain
from mvloma_ros.io.images.decoding import stamp_ns
from mvloma_ros.io.messages.basics import header_message, pose_of_transform
from mvloma_ros.ros.convert import make_message, tf_message
from mvloma_ros.ros.frames import Mounts, map_name, plain_map_name, scaled_name
from mvloma_ros.ros.health import RECENT_SECONDS
from mvloma_ros.tracking.correction import Correction
from mvloma_ros.tracking.fix import Fix

_AHEAD_NS, _PERIOD_NS = 200_000_000, 50_000_000
"""Beside another node's odometry, map -> odom is dated ahead of it, as AMCL's is, so that no lookup
waits for this node. It is sent that often."""
_WAITING = 30
"""Fixes that wait for the other node's odom -> base to reach their time."""


class Transforms:
    """Both links, for each fix."""

    def __init__(self, node: Node, settings: TrackerSettings) -> None:
        self._settings, self._tf = settings, node.create_publisher(TFMessage, "/tf", 100)
        self._correction, self._map = Correction(not settings.load_map), settings.map_frame
        self._sent_ns: dict[str, int] = {}

    def publish(self, fix: Fix, base: str, mapped: bool) -> None:
        """`mapped` says whether there is a map node, or has been."""
        self._correction.update(fix, fix.pose, fix.on_wheels)
        if mapped:
            self._send_correction(fix.stamp_ns, fix.metric)
        self._send(fix.stamp_ns, scaled_name(self._settings.odom_frame, fix.metric), base, fix.pose)

    def correct(self, fix: Fix, base: str, frame_id: str) -> None:
        """At once, since the map has changed. `frame_id` is that of its message."""
        self._map = plain_map_name(frame_id)
        self.publish(fix, base, mapped=True)

    def problems(self) -> list[str]:
        return []

    def _send_correction(self, at_ns: int, metric: bool) -> None:
        correction, odom = self._correction, scaled_name(self._settings.odom_frame, metric)
        self._send(
            at_ns, map_name(self._map, metric, correction.detached), odom, correction.map_from_odom
        )

    def _send(self, at_ns: int, parent: str, child: str, pose: Pose) -> None:
        """tf2 wants a new stamp for each transform, so a mended one comes a nanosecond later."""
        last_ns = self._sent_ns.get(child, 0)
        self._sent_ns[child] = at_ns = last_ns + 1 if 0 <= last_ns - at_ns < TIME_JUMP_NS else at_ns
        self._tf.publish(tf_message(header_message(make_message, at_ns, parent), child, pose))


class MapToExternalOdom(Transforms):
    """Only map -> odom, at the pace of the node that publishes odom -> base."""

    def __init__(self, node: Node, settings: TrackerSettings, mounts: Mounts) -> None:
        super().__init__(node, settings)
        self._mounts, self._odometry = mounts, PoseHistory()
        self._waiting: deque[Fix] = deque(maxlen=_WAITING)
        self._joined: float | None = None
        """When a fix last met the other node's transform, or else the first one came."""
        self._metric = self._started = False
        self._paced_ns = 0
        node.create_subscription(TFMessage, "/tf", self._on_transforms, 100)

    def publish(self, fix: Fix, base: str, mapped: bool) -> None:
        self._joined, self._metric = self._joined or time.monotonic(), fix.metric
        self._waiting.append(fix)
        self._join()

    def correct(self, fix: Fix, base: str, frame_id: str) -> None:
        self._paced_ns = 0
        super().correct(fix, base, frame_id)

    def problems(self) -> list[str]:
        if self._joined is None or time.monotonic() - self._joined < RECENT_SECONDS:
            return []
        if not self._metric:
            return ["map -> odom needs metres; give a depth_topic or a wheel_odometry_topic"]
        return [
            f"/tf has no transform from {self._settings.odom_frame} to the robot at the images' "
            "times; put its odometry on the camera's clock, or turn external_odom off"
        ]

    def _on_transforms(self, message: Any) -> None:
        for stamped in message.transforms:
            is_odometry = plain(stamped.header.frame_id) == plain(self._settings.odom_frame)
            if is_odometry and (from_base := self._mounts.from_base(stamped.child_frame_id)):
                self._odometry.add(
                    stamp_ns(stamped), pose_of_transform(stamped.transform) @ from_base
                )
                self._join()

    def _join(self) -> None:
        if (newest_ns := self._odometry.newest_ns) is None:
            return
        while self._waiting and self._waiting[0].stamp_ns <= newest_ns:
            fix = self._waiting.popleft()
            if fix.metric and (pose := self._odometry.at(fix.stamp_ns)):
                self._correction.update(fix, pose, bridged=True)
                self._started, self._joined = self._started or bool(fix.tie), time.monotonic()
        if self._started and abs(newest_ns - self._paced_ns) >= _PERIOD_NS:
            self._paced_ns = newest_ns
            self._send_correction(newest_ns + _AHEAD_NS, metric=True)
