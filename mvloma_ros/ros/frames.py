"""Which frames poses are given in (REP 105), and where the camera sits on the robot."""

from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from tf2_msgs.msg import TFMessage

from mvloma_ros.core.mount import Mount
from mvloma_ros.core.pose import BODY_FROM_OPTICAL, Pose
from mvloma_ros.core.settings import RobotSettings
from mvloma_ros.io.calibration.tf_tree import TfTree, plain
from mvloma_ros.io.messages.local_maps import DETACHED, UNSCALED

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def scaled_name(frame: str, metric: bool) -> str:
    """So that nothing takes an arbitrary unit for metres."""
    return frame if metric else frame + UNSCALED


def map_name(frame: str, metric: bool, detached: bool) -> str:
    """A submap that has not joined the map must not pass for it."""
    return scaled_name(frame + DETACHED * detached, metric)


def plain_map_name(name: str) -> str:
    return name.removesuffix(UNSCALED).removesuffix(DETACHED)


class Mounts:
    """Reads /tf_static."""

    def __init__(self, node: Node, settings: RobotSettings) -> None:
        self._node, self._settings, self._tree = node, settings, TfTree()
        self.camera = ""
        """The frame that the images are stamped with, once one has come."""
        self._joined: dict[str, Mount] = {}
        self._announced: set[str] = set()
        qos = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        node.create_subscription(TFMessage, "/tf_static", self._on_transforms, qos)

    def _on_transforms(self, message: Any) -> None:
        self._tree.add(message.transforms)
        self._joined = {}

    def from_base(self, frame: str) -> Pose | None:
        """`frame_from_base`, if that frame is fixed to the robot."""
        base = self.of(self.camera).base if self.camera else ""
        (top, top_from_frame), (root, root_from_base) = map(self._tree.root, (frame, base))
        return top_from_frame.inverse() @ root_from_base if top == root else None

    def of(self, camera: str) -> Mount:
        self.camera = camera or "camera"
        return self._joined.get(camera) or self._looked_up(camera)

    def _looked_up(self, given: str) -> Mount:
        camera, axes, joined = plain(given), self._settings.camera_axes, self._joined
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
            mount = Mount(camera or "camera", camera_from_base)
        else:
            mount = Mount(base, base_from_camera.inverse(), base_from_camera)
        if base_from_camera:
            joined[given] = mount
        return mount
