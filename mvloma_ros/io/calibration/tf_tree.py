"""The fixed transforms of a robot, and where in them a camera's optical frame lies."""

from collections.abc import Iterable
from typing import Any

from mvloma_ros.core.pose import BODY_FROM_OPTICAL, Pose
from mvloma_ros.io.messages.basics import pose_of_transform

# A robot's description may hang from one of these. They are not part of it.
_WORLD_FRAMES = {"earth", "world", "map", "odom"}
# The sine of the tilt within which an axis counts as level: about 12 degrees.
_LEVEL = 0.2
_SAME_DEGREES = 5.0


def plain(frame: str) -> str:
    """ROS 1 put a slash in front."""
    return frame.lstrip("/")


class TfTree:
    def __init__(self) -> None:
        self._parents: dict[str, tuple[str, Pose]] = {}

    def add(self, transforms: Iterable[Any]) -> None:
        """TransformStamped messages."""
        for stamped in transforms:
            parent = plain(stamped.header.frame_id), pose_of_transform(stamped.transform)
            self._parents[plain(stamped.child_frame_id)] = parent

    def root(self, frame: str) -> tuple[str, Pose]:
        """The top of the frame's tree, and `root_from_frame`."""
        frame, pose, parents = plain(frame), Pose.identity(), dict(self._parents)
        while frame in parents and parents[frame][0] not in _WORLD_FRAMES:
            frame, step = parents.pop(frame)
            pose = step @ pose
        return frame, pose

    def body_from_optical(self, body: str, camera: str, axes: str = "auto") -> Pose | None:
        """`camera` is the frame that images are stamped with. None if the two are not joined."""
        (top, top_from_body), (root, root_from_camera) = self.root(body), self.root(camera)
        if top != root:
            return None
        pose = top_from_body.inverse() @ root_from_camera
        return pose @ BODY_FROM_OPTICAL if self.has_body_axes(camera, axes) else pose

    def has_body_axes(self, camera: str, axes: str = "auto") -> bool:
        """Whether images are stamped with a frame whose x is forward, as a simulator's often are.

        Unless `axes` or the names tell, the camera is taken not to lie on its side: the rows of its
        images are level. Those run along y in a body frame, and along x in an optical one.
        """
        if axes != "auto" or "optical" in camera.lower():
            return axes == "body"
        for parent, pose in list(self._parents.values()):  # another thread may be adding
            if (
                parent == plain(camera)
                and pose.rotation_angle_to(BODY_FROM_OPTICAL) < _SAME_DEGREES
            ):
                return True
        root, root_from_camera = self.root(camera)
        _, y_up, z_up = root_from_camera.rotation[2]
        # A body frame that looks straight down has the axes of an optical frame on its side.
        if root == plain(camera) or (abs(y_up) < _LEVEL and abs(z_up) < _LEVEL):
            return camera.lower().endswith(("link", "footprint"))
        return bool(abs(y_up) < _LEVEL and z_up > 0)
