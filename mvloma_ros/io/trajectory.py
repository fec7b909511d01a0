"""Ground truth: camera poses over time, from a TUM file or a bag's topic."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from mvloma_ros.errors import InputError
from mvloma_ros.geometry.pose import Pose
from mvloma_ros.io.bag import Bag, is_bag
from mvloma_ros.io.images import stamp_ns
from mvloma_ros.io.tables import read_stamped_rows

_POSE_TYPES = (
    "geometry_msgs/msg/PoseStamped",
    "geometry_msgs/msg/PoseWithCovarianceStamped",
    "geometry_msgs/msg/TransformStamped",
    "nav_msgs/msg/Odometry",
)
_SAME_TIME_NS = 1_000_000
_LONGEST_GAP_NS = 250_000_000


class Trajectory:
    def __init__(self, world_from_body: Iterable[tuple[int, Pose]], body_from_camera: Pose) -> None:
        ordered = sorted(world_from_body, key=lambda sample: sample[0])
        self._stamps = np.array([stamp for stamp, _ in ordered], np.int64)
        self._poses = [pose for _, pose in ordered]
        self._body_from_camera = body_from_camera

    def world_from_camera(self, stamp: int) -> Pose | None:
        """Interpolated; None outside the trajectory and in gaps of over a quarter second."""
        after = int(np.searchsorted(self._stamps, stamp - _SAME_TIME_NS))
        if after == len(self._stamps):
            return None
        if self._stamps[after] - stamp <= _SAME_TIME_NS:
            return self._poses[after] @ self._body_from_camera
        gap = self._stamps[after] - self._stamps[after - 1]
        if after == 0 or gap > _LONGEST_GAP_NS:
            return None
        start, end = self._poses[after - 1 : after + 1]
        share = (stamp - self._stamps[after - 1]) / gap
        turn = Rotation.from_matrix(start.rotation.T @ end.rotation).as_rotvec() * share
        between = Pose(
            start.rotation @ Rotation.from_rotvec(turn).as_matrix(),
            start.translation + share * (end.translation - start.translation),
        )
        return between @ self._body_from_camera

    def neighbor_from_center(self, center_ns: int, neighbor_ns: int) -> Pose | None:
        center, neighbor = self.world_from_camera(center_ns), self.world_from_camera(neighbor_ns)
        return neighbor.inverse() @ center if center and neighbor else None


def parse_pose(numbers: Sequence[Any]) -> Pose:
    """From tx ty tz qx qy qz qw."""
    try:
        values = np.array(numbers, np.float64)
    except ValueError:
        values = np.empty(0)
    if len(values) != 7 or not np.isfinite(values).all():
        raise InputError(
            f"expected the 7 numbers tx ty tz qx qy qz qw, not {' '.join(map(str, numbers))}"
        )
    if abs(np.linalg.norm(values[3:]) - 1) > 0.05:
        raise InputError(f"qx qy qz qw = {values[3:].tolist()} is not a unit quaternion")
    return Pose.from_quat_xyzw(values[3:], values[:3])


def read_trajectory(
    source: Path, topic: str = "", body_from_camera: Pose | None = None
) -> Trajectory:
    """`source` is a TUM file, a sequence folder with groundtruth.txt, or a bag."""
    if is_bag(source):
        bag = Bag(source)
        messages = bag.messages(bag.choose(_POSE_TYPES, topic, "--ground-truth-topic"))
        samples = [(stamp_ns(message), _pose_of(message)) for _, message in messages]
    elif topic:
        raise InputError(f"{source} is not a bag, so it has no topics; drop --ground-truth-topic")
    else:
        samples = []
        for row in read_stamped_rows(source / "groundtruth.txt" if source.is_dir() else source):
            stamp = row.stamp_ns()
            try:
                samples.append((stamp, parse_pose(row.fields[1:])))
            except InputError as error:
                raise row.error(f"after the time, {error}") from None
    return Trajectory(samples, body_from_camera or Pose.identity())


def _pose_of(message: Any) -> Pose:
    if hasattr(message, "transform"):
        t, q = message.transform.translation, message.transform.rotation
    else:
        pose = getattr(message.pose, "pose", message.pose)
        t, q = pose.position, pose.orientation
    return parse_pose([t.x, t.y, t.z, q.x, q.y, q.z, q.w])
