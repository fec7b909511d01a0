"""A trajectory against ground truth: its absolute error (ATE) and its relative one (RPE)."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Any

import numpy as np

from mvloma_ros.checks.lens import LensCorrection
from mvloma_ros.core.pose import Array, Pose
from mvloma_ros.geometry.rotation import align
from mvloma_ros.io.recordings.trajectory import Trajectory

StampedPoses = list[tuple[int, Pose]]
_SECOND_NS = 980_000_000, 1_250_000_000
"""What counts as one: stamps jitter, and frames may be a fifth of a second apart."""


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


def relative_error(poses: StampedPoses, truth: Trajectory, scale: float = 1.0) -> float | None:
    """The root mean square error of the travel over one second. None if no two poses span one."""
    known = [(s, p.scaled(scale), t) for s, p in poses if (t := truth.world_from_camera(s))]
    stamps, errors = [stamp for stamp, *_ in known], []
    for stamp, ours, theirs in known:
        later = bisect_left(stamps, stamp + _SECOND_NS[0])
        if later < len(known) and stamps[later] - stamp < _SECOND_NS[1]:
            _, our_end, their_end = known[later]
            errors.append((ours.inverse() @ our_end).distance_to(theirs.inverse() @ their_end))
    return float(np.sqrt(np.mean(np.square(errors)))) if errors else None


@dataclass(frozen=True)
class Outcome:
    """What the back end made of a recording."""

    parts: list[StampedPoses]
    """The connected trajectories, after loop closure; the longest first."""
    odometry: StampedPoses
    """As the tracker gave each pose at the time."""
    frames: StampedPoses
    """The first part's frames, after all corrections."""
    states: dict[str, int]
    """How many frames the tracker ended in each of its states."""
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
        closed, open_, frames = (
            truth and aligned(poses, truth, self.metric)
            for poses in (self.poses, self.odometry, self.frames)
        )
        steps = np.linalg.norm(np.diff(frames.truth, axis=0), axis=1) if frames else None
        return {
            "poses": len(self.poses),
            "parts": len(self.parts),
            "loop_edges": self.loop_edges,
            "metric": self.metric,
            "relocalised": self.relocalised,
            "ate": closed and closed.ate,
            "odometry_ate": open_ and open_.ate,
            "odometry_rpe": open_ and truth and relative_error(self.odometry, truth, open_.scale),
            "odometry_poses": len(self.odometry),
            "frames_ate": frames and frames.ate,
            "frame_poses": len(self.frames),
            "tracking": self.states,
            "length": None if steps is None else float(steps.sum()),
            "map_keyframes": self.map_keyframes,
            "lens": self.lens and self.lens.summary(),
        }
