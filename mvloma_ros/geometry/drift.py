"""How far a chain of links may have drifted."""

from dataclasses import dataclass

import numpy as np

from mvloma_ros.core.local_map import Placed
from mvloma_ros.core.map import Link
from mvloma_ros.core.pose import Array, Pose, cross_matrices

_REAL_CAMERAS = 2.0
"""They err by this many times their edges' deviations."""
# A calibration's bias does not average out. These are shares of the way and of the rotation, and
# the log scale that one camera gains for each radian: a car's turn can change it by a third.
_TRAVEL_BIAS, _ROTATION_BIAS, _SCALE_BIAS = 0.02, 0.01, 0.2
_SPIRAL = 0.1
"""A ring whose log scale drifts by 1 misses its start by about this share of its length."""
_MAX_SCALE_SIGMA = 0.05
"""A ratio of units that no depths gave is still held by the triangles of the graph."""


@dataclass(frozen=True)
class Drift:
    """The uncertainty that steps add up to."""

    spread: Array
    """[7, 7] of a shift, a rotation and a log scaling of the world about its origin."""
    travel: float = 0.0
    rotation: float = 0.0

    @classmethod
    def none(cls) -> "Drift":
        return cls(np.zeros((7, 7)))

    @classmethod
    def of(cls, link: Link, center: Placed, neighbor: Placed) -> "Drift":
        sigmas = np.repeat([link.translation * center.depth, link.rotation], 3) * _REAL_CAMERAS
        pose, before = center.world_from_camera, neighbor.world_from_camera
        root = _about(-pose.translation) * np.append(sigmas, min(link.scale, _MAX_SCALE_SIGMA))
        return cls(
            root @ root.T,
            float(np.linalg.norm(pose.translation - before.translation)),
            float(np.radians(pose.rotation_angle_to(before))),
        )

    def __add__(self, other: "Drift") -> "Drift":
        return Drift(
            self.spread + other.spread, self.travel + other.travel, self.rotation + other.rotation
        )

    def covariance(self, position: Array) -> Array:
        """[6, 6] of the position and the orientation of something there, on the world's axes."""
        moved = _about(position)[:6]
        bias = np.repeat([_TRAVEL_BIAS * self.travel, _ROTATION_BIAS * self.rotation], 3)
        return moved @ self.spread @ moved.T + np.diag(bias**2 + 1e-12)

    def squared_sigmas(self, expected: Pose, found: Pose, log_scale: float = 0.0) -> float:
        """How unlikely it is to end at `found`, with a unit that has drifted by `log_scale`."""
        error, covariance = found.difference(expected), self.covariance(expected.translation)
        covariance[:3, :3] += (_SPIRAL * log_scale * self.travel) ** 2 * np.eye(3)
        scale_variance = self.spread[6, 6] + (_SCALE_BIAS * self.rotation) ** 2
        return float(error @ np.linalg.solve(covariance, error) + log_scale**2 / scale_variance)


def _about(offset: Array) -> Array:
    """[7, 7]: restates a shift, rotation and scaling about one point, about one `offset` away."""
    matrix = np.eye(7)
    matrix[:3, 3:6], matrix[:3, 6] = -cross_matrices(offset[None])[0], offset
    return matrix
