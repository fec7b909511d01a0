"""map -> odom -> base on /tf."""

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

_AHEAD_NS = 200_000_000
"""map -> odom is dated ahead, as AMCL's is, so that a lookup at the present time never waits."""
_WAITING = 30
"""Fixes that wait for another node's odom -> base to reach their time."""


class Transforms:
    def __init__(self, node: Node, settings: TrackerSettings, mounts: Mounts) -> None:
        self._node, self._settings, self._mounts = node, settings, mounts
        self._tf = node.create_publisher(TFMessage, "/tf", 100)
        self._correction, self._map = Correction(not settings.load_map), settings.map_frame
        self._fix: Fix | None = None
        self._lead_ns = 0
        """Of the camera's clock on the node's. A bag that is played has its own."""
        self._sent_ns: dict[tuple[str, str], int] = {}
        self._external = PoseHistory()
        self._waiting: deque[Fix] = deque(maxlen=_WAITING)
        self._joined = time.monotonic()
        """When a fix last met the other node's transform."""
        self._started = False
        if settings.external_odom:
            node.create_subscription(TFMessage, "/tf", self._on_transforms, 100)

    def publish(self, fix: Fix, base: str) -> None:
        # The map may mend a guess, and tf2 takes no second transform for one nanosecond.
        again = int(self._fix is not None and self._fix.stamp_ns == fix.stamp_ns)
        is_first, self._fix = self._fix is None, fix
        self._lead_ns = fix.stamp_ns - self._node.get_clock().now().nanoseconds
        if self._settings.external_odom:
            self._joined = time.monotonic() if is_first else self._joined
            self._waiting.append(fix)
            self._join()
            return
        self._correction.update(fix, fix.pose, fix.on_wheels)
        self._send(fix.stamp_ns + again, self._odom(fix), base, fix.pose)

    def correct(self, fix: Fix, frame_id: str) -> None:
        """At once, since the map has changed. `frame_id` is that of its message."""
        self._map = plain_map_name(frame_id)
        if self._settings.external_odom:
            self._waiting.append(fix)
            self._join()
        else:
            self._correction.update(fix, fix.pose, fix.on_wheels)
        self.repeat()

    def repeat(self) -> None:
        """map -> odom. Call this regularly."""
        fix, correction = self._fix, self._correction
        if fix is None or (self._settings.external_odom and not self._started):
            return
        frames = map_name(self._map, fix.metric, correction.detached), self._odom(fix)
        if frames not in self._sent_ns:  # tf2 does not extrapolate back to the image's time either
            self._send(fix.stamp_ns - TIME_JUMP_NS // 2, *frames, correction.map_from_odom)
        now = self._node.get_clock().now().nanoseconds + self._lead_ns
        self._send(now + _AHEAD_NS, *frames, correction.map_from_odom)

    def problems(self) -> list[str]:
        if not (self._fix and self._settings.external_odom):
            return []
        if not self._fix.metric:
            return ["map -> odom needs metres; give a depth_topic or a wheel_odometry_topic"]
        if self._waiting and time.monotonic() - self._joined > RECENT_SECONDS:
            return [
                f"/tf has no transform from {self._settings.odom_frame} to the robot at the "
                "images' times; put its odometry on the camera's clock, or turn external_odom off"
            ]
        return []

    def _odom(self, fix: Fix) -> str:
        return scaled_name(self._settings.odom_frame, fix.metric)

    def _on_transforms(self, message: Any) -> None:
        for stamped in message.transforms:
            if plain(stamped.header.frame_id) == plain(self._settings.odom_frame):
                child_from_base = self._mounts.from_base(stamped.child_frame_id)
                if child_from_base:
                    pose = pose_of_transform(stamped.transform) @ child_from_base
                    self._external.add(stamp_ns(stamped), pose)
        self._join()

    def _join(self) -> None:
        newest = self._external.newest_ns
        while self._waiting and newest is not None and self._waiting[0].stamp_ns <= newest:
            fix = self._waiting.popleft()
            if fix.metric and (pose := self._external.at(fix.stamp_ns)):
                self._correction.update(fix, pose, bridged=True)
                self._started |= fix.map_pose is not None
                self._joined = time.monotonic()

    def _send(self, at_ns: int, parent: str, child: str, pose: Pose) -> None:
        """tf2 warns of a stamp that it has had."""
        at_ns, last_ns = max(at_ns, 1), self._sent_ns.get((parent, child), 0)
        if not 0 <= last_ns - at_ns < TIME_JUMP_NS:
            self._sent_ns[parent, child] = at_ns
            self._tf.publish(tf_message(header_message(make_message, at_ns, parent), child, pose))
