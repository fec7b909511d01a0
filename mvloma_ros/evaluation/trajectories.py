"""A trajectory against ground truth: the absolute trajectory error (ATE)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mvloma_ros.checks.lens import LensCorrection
from mvloma_ros.core.pose import Array, Pose
from mvloma_ros.geometry.rotation import align
from mvloma_ros.io.recordings.trajectory import Trajectory

StampedPoses = list[tuple[int, Pose]]


@dataclass(frozen=True)
class Alignment:
    truth_from_estimate: Pose
    scale: float
    truth: Array
    """[N, 3] at the poses that it covers."""
    ate: float
    """The root mean square of the positions' errors."""

    def apply(self, positions: Array) -> Array:
        return self.truth_from_estimate.apply(self.scale * positions)


def positions(poses: StampedPoses) -> Array:
    return np.reshape([pose.translation for _, pose in poses], (-1, 3))


def aligned(poses: StampedPoses, truth: Trajectory, metric: bool) -> Alignment | None:
    """By least squares: in SE(3) if `metric`, else in Sim(3). None with under three poses."""
    pairs = [(p.translation, t.translation) for s, p in poses if (t := truth.world_from_camera(s))]
    if len(pairs) < 3:
        return None
    ours, theirs = np.transpose(pairs, (1, 0, 2))
    a, b = ours - ours.mean(0), theirs - theirs.mean(0)
    rotation = align(a, b, np.ones(len(a)))[0]
    scale = 1.0 if metric else float((a @ rotation.T * b).sum() / max((a**2).sum(), 1e-30))
    pose = Pose(rotation, theirs.mean(0) - scale * rotation @ ours.mean(0))
    errors = pose.apply(scale * ours) - theirs
    return Alignment(pose, scale, theirs, float(np.sqrt((errors**2).sum(1).mean())))


@dataclass(frozen=True)
class Outcome:
    """What the back end made of a recording."""

    parts: list[StampedPoses]
    """The connected trajectories, after loop closure; the longest first."""
    odometry: StampedPoses
    """The tracker's longest, as it gave each pose at the time."""
    loops: list[tuple[int, int]]
    """The places in the first part that loop edges join."""
    loop_edges: int
    metric: bool
    relocalised: bool | None
    """Whether the first part is in the frame of a loaded map, if there is one."""
    map_keyframes: int = 0
    """How many the map has kept."""
    lens: LensCorrection | None = None

    @property
    def poses(self) -> StampedPoses:
        return self.parts[0] if self.parts else []

    def summary(self, truth: Trajectory | None) -> dict[str, Any]:
        closed, open_ = (
            truth and aligned(p, truth, self.metric) for p in (self.poses, self.odometry)
        )
        steps = np.linalg.norm(np.diff(closed.truth, axis=0), axis=1) if closed else None
        return {
            "poses": len(self.poses),
            "parts": len(self.parts),
            "loop_edges": self.loop_edges,
            "metric": self.metric,
            "relocalised": self.relocalised,
            "ate": closed and closed.ate,
            "odometry_ate": open_ and open_.ate,
            "length": None if steps is None else float(steps.sum()),
            "map_keyframes": self.map_keyframes,
            "lens": self.lens and self.lens.summary(),
        }
