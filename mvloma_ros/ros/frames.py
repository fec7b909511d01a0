"""Which frames poses are given in (REP 105), and where the camera sits on the robot."""

from dataclasses import dataclass
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from tf2_msgs.msg import TFMessage

from mvloma_ros.geometry.pose import BODY_FROM_OPTICAL, Pose
from mvloma_ros.io.messages import pose_of_transform

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
# A robot's description may hang from one of these. They are not part of it.
_WORLD_FRAMES = {"earth", "world", "map", "odom"}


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
    """Reads /tf_static. `base` is the frame wanted, or empty for the root of the camera's tree."""

    def __init__(self, node: Node, base: str) -> None:
        self._node, self._base = node, base
        self._parents: dict[str, tuple[str, Pose]] = {}
        qos = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        node.create_subscription(TFMessage, "/tf_static", self._on_transforms, qos)

    def of(self, camera: str, metric: bool) -> Mount:
        """A lever arm in metres means nothing to unscaled poses, so they go without."""
        root, root_from_camera = self._root(camera.lstrip("/"))
        base = self._base or root
        base_root, root_from_base = self._root(base)
        if base_root != root:
            self._node.get_logger().warning(
                f"/tf_static does not join {base} to {camera}, so poses are the camera's; publish "
                "that transform, or change base_frame",
                throttle_duration_sec=30.0,
            )
        if base_root != root or base == camera.lstrip("/"):
            return Mount(camera.lstrip("/") or "camera", Pose.identity(), BODY_FROM_OPTICAL)
        camera_from_base = (root_from_camera.inverse() @ root_from_base).scaled(float(metric))
        return Mount(base, camera_from_base, camera_from_base.inverse())

    def _root(self, frame: str) -> tuple[str, Pose]:
        pose, parents = Pose.identity(), dict(self._parents)
        while frame in parents and parents[frame][0] not in _WORLD_FRAMES:
            frame, step = parents.pop(frame)
            pose = step @ pose
        return frame, pose

    def _on_transforms(self, message: Any) -> None:
        for stamped in message.transforms:
            parent, child = stamped.header.frame_id.lstrip("/"), stamped.child_frame_id.lstrip("/")
            self._parents[child] = parent, pose_of_transform(stamped.transform)
