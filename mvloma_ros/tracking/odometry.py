"""The base's pose in the odometry's frame: a sum of steps, which never jumps."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from mvloma_ros.core.estimate import UNKNOWN_VARIANCE
from mvloma_ros.core.pose import Array, Pose, cross_matrices

UNKNOWN = np.diag([UNKNOWN_VARIANCE] * 3 + [np.pi**2] * 3)
_PULL, _PULL_SECONDS = 1 / 3, 0.2
"""Drift that the map has found is taken out over that time, but by no more than that share of the
base's own motion. So a robot at rest stays put."""
_JUMP = 0.1
"""In scene depths and radians. If the map as a whole moves by more, the odometry stays behind."""
_AT_REST = 2.0
"""In a step's sigmas. A smaller one may be noise."""
_REST_NS = 500_000_000
"""At rest, the twist is the mean over up to this long, which takes the noise out of it."""
_DRIFT = 0.02
"""Of the way and of the rotation: what a calibration's bias leaves in a step, and adds up."""


@dataclass(frozen=True)
class Step:
    """The base's motion since its last pose, on its own axes."""

    motion: Pose
    covariance: Array | None
    """None if the motion is a guess."""
    is_gap: bool = False
    """Whether the map must supply the motion."""

    def of_other(self, other_from_own: Pose) -> "Step":
        """The same, of a frame that is fixed to this one."""
        motion = other_from_own @ self.motion @ other_from_own.inverse()
        if self.covariance is None:
            return Step(motion, None)
        adjoint = np.zeros((6, 6))
        adjoint[:3, :3] = adjoint[3:, 3:] = rotation = other_from_own.rotation
        adjoint[:3, 3:] = cross_matrices(other_from_own.translation[None])[0] @ rotation
        return Step(motion, adjoint @ self.covariance @ adjoint.T)

    def scaled(self, factor: float) -> "Step":
        factors = np.repeat([factor, 1], 3)
        covariance = (
            None if self.covariance is None else self.covariance * np.outer(factors, factors)
        )
        return Step(self.motion.scaled(factor), covariance, self.is_gap)


def _level(pose: Pose) -> Pose:
    """On the plane z = 0, with neither roll nor pitch."""
    (xx, xy), (yx, yy) = pose.rotation[:2, :2]
    return Pose.from_vector([*pose.translation[:2], 0, 0, 0, np.arctan2(yx - xy, xx + yy)])


class Odometry:
    def __init__(self, start: Pose, planar: bool) -> None:
        self.pose, self._start, self._planar = start, start, planar
        self.covariance = self.twist_covariance = UNKNOWN
        """[6, 6] each: the pose's on the frame's axes, and the twist's on the base's."""
        self.twist = np.zeros(6)
        self._odom_from_map: Pose | None = None
        self._drift = np.zeros(2)
        """Sigmas of the position and of the orientation."""
        self._at_rest: deque[tuple[int, Pose]] = deque()
        self._stamp_ns: int | None = None
        self._moved = self._seconds = 0.0

    def advance(self, stamp_ns: int, step: Step, depth: float) -> None:
        """`depth` is the scene's, by which shifts compare with rotations."""
        before_ns, before, self._stamp_ns = self._stamp_ns, self.pose, stamp_ns
        self.pose = self.allowed(before @ step.motion)
        self._seconds = seconds = max(stamp_ns - (before_ns or stamp_ns), 0) / 1e9
        self._moved = 0.0
        if step.covariance is None:
            self.twist, self.covariance, self.twist_covariance = np.zeros(6), UNKNOWN, UNKNOWN
            self._at_rest.clear()
            return
        change = (before.inverse() @ self.pose).vector
        lengths, sigmas = _lengths(change), np.sqrt(step.covariance.diagonal().reshape(2, 3).sum(1))
        beyond_noise = np.maximum(lengths - _AT_REST * sigmas, 0)
        self._moved = float(beyond_noise @ (1 / depth, 1))
        self._drift += _DRIFT * beyond_noise + (_DRIFT * beyond_noise[1] * depth, 0)
        to_frame = np.kron(np.eye(2), self.pose.rotation)
        self.covariance = to_frame @ step.covariance @ to_frame.T + np.diag(
            np.repeat(self._drift, 3) ** 2
        )
        if not seconds:
            self.twist, self.twist_covariance = np.zeros(6), UNKNOWN
            return
        self.twist = change / seconds
        bias = np.repeat(_DRIFT * lengths, 3)
        self.twist_covariance = (step.covariance + np.diag(bias**2)) / seconds**2
        self._smooth_at_rest(stamp_ns)

    def go_back(self, stamp_ns: int, pose: Pose) -> None:
        """To an earlier pose, since the steps after it were only guesses."""
        self._stamp_ns, self.pose = stamp_ns, pose

    def pull(self, map_from_base: Pose, depth: float, may_have_jumped: bool) -> None:
        """Towards where the map puts the base, after `advance`."""
        if self._odom_from_map is not None:
            target = self.allowed(self._odom_from_map @ map_from_base)
            gap = float(_lengths((self.pose.inverse() @ target).vector) @ (1 / depth, 1))
            if not (may_have_jumped and gap > _JUMP):
                share = min(1, self._seconds / _PULL_SECONDS, _PULL * self._moved / (gap + 1e-12))
                self.pose = self.pose.towards(target, share) if share else self.pose
                return
        self._odom_from_map = self.pose @ map_from_base.inverse()

    def allowed(self, pose: Pose) -> Pose:
        """A planar base stays as level as it began, even if it is a camera's optical frame."""
        if not self._planar:
            return pose.normalised()
        return _level(pose @ self._start.inverse()) @ self._start

    def _smooth_at_rest(self, stamp_ns: int) -> None:
        poses = self._at_rest
        if self._moved:
            poses.clear()
        poses.append((stamp_ns, self.pose))
        while stamp_ns - poses[0][0] > _REST_NS:
            poses.popleft()
        if len(poses) > 1:
            self.twist = (poses[0][1].inverse() @ self.pose).vector * 1e9 / (stamp_ns - poses[0][0])


def _lengths(vector: Array) -> Array:
    """[2]: of a pose vector's shift and of its rotation."""
    return np.sqrt((vector * vector).reshape(2, 3).sum(1))
