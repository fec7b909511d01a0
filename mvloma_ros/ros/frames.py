"""Which frames poses are given in (REP 105), and where the camera sits on the robot."""

from dataclasses import dataclass
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from tf2_msgs.msg import TFMessage

from mvloma_ros.core.pose import BODY_FROM_OPTICAL, Pose
from mvloma_ros.core.settings import TrackerSettings
from mvloma_ros.io.calibration.tf_tree import TfTree, plain

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def scaled_name(frame: str, metric: bool) -> str:
    """So that nothing takes an arbitrary unit for metres."""
    return frame if metric else f"{frame}_unscaled"


@dataclass(frozen=True)
class Mount:
    base: str
    camera_from_base: Pose
    origin: Pose
    """The first camera's pose, so that z is up."""


class Mounts:
    """Reads /tf_static."""

    def __init__(self, node: Node, settings: TrackerSettings) -> None:
        self._node, self._settings, self._tree = node, settings, TfTree()
        self._announced: set[str] = set()
        qos = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        node.create_subscription(TFMessage, "/tf_static", self._on_transforms, qos)

    def _on_transforms(self, message: Any) -> None:
        self._tree.add(message.transforms)

    def of(self, camera: str, metric: bool) -> Mount:
        """A lever arm in metres means nothing to unscaled poses, so they go without."""
        camera, axes = plain(camera), self._settings.camera_axes
        base = plain(self._settings.base_frame) or self._tree.root(camera)[0]
        is_body = self._tree.has_body_axes(camera, axes)
        if is_body and axes == "auto" and camera not in self._announced:
            self._announced.add(camera)
            self._node.get_logger().info(
                f"Images are stamped with {camera}, which looks like a body frame, so the camera "
                "is taken to look along its x axis; set camera_axes to optical if that is wrong"
            )
        base_from_camera = self._tree.body_from_optical(base, camera, axes)
        if base_from_camera is None:
            self._node.get_logger().warning(
                f"/tf_static does not join {base} to {camera}, so poses are the camera's; publish "
                "that transform, or change base_frame",
                throttle_duration_sec=30.0,
            )
        if base_from_camera is None or base == camera:
            camera_from_base = BODY_FROM_OPTICAL.inverse() if is_body else Pose.identity()
            return Mount(camera or "camera", camera_from_base, BODY_FROM_OPTICAL)
        base_from_camera = base_from_camera.scaled(float(metric))
        return Mount(base, base_from_camera.inverse(), base_from_camera)
