"""A camera's poses over time."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from mvloma_ros.core.pose import Pose
from mvloma_ros.io.recordings.layouts import find_dataset
from mvloma_ros.io.recordings.pose_table import read_pose_table

_SAME_TIME_NS = 1_000_000
"""Text files round their stamps."""
_LONGEST_GAP_NS = 250_000_000
"""Over a longer gap, a straight line is no longer a hand-held camera's path."""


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
        return start.towards(end, share) @ self._body_from_camera

    def neighbor_from_center(self, center_ns: int, neighbor_ns: int) -> Pose | None:
        center, neighbor = self.world_from_camera(center_ns), self.world_from_camera(neighbor_ns)
        return neighbor.inverse() @ center if center and neighbor else None


def read_trajectory(source: Path) -> Trajectory:
    """From a file of the camera's poses, or the ground truth of a data set's first camera."""
    if dataset := find_dataset(source):
        return Trajectory(dataset.world_from_body(), dataset.body_from_sensor(dataset.cameras[0]))
    return Trajectory(read_pose_table(source), Pose.identity())
