"""Explaining matches by a rotation of the camera alone."""

import numpy as np

from mvloma_ros.core.pose import Array, Mask, Pose, directions
from mvloma_ros.geometry.observations import Observations

# Sigmas of parallax that pin a point's depth down well.
_AMPLE_PARALLAX = 10.0


def fit_rotation(edge: Observations, start: Mask) -> Pose:
    """The rotation that best aligns the rays, by reweighted least squares."""
    ours, theirs = directions(edge.center), directions(edge.neighbor)
    weights = start / edge.sigma**2
    for _ in range(5):
        rotation, gaps = align(ours, theirs, weights)
        gaps /= edge.sigma**2
        typical = np.sort(gaps[start])[start.sum() // 2]
        weights = 1 / (edge.sigma * (1 + gaps / (4 * typical + 1e-18))) ** 2
    return Pose(rotation, np.zeros(3))


def parallax_support(edge: Observations) -> float:
    """A quick guess at how many right matches a rotation cannot explain."""
    weights = edge.confidence**2
    gaps = align(directions(edge.center), directions(edge.neighbor), weights)[1]
    return float(weights @ np.minimum(gaps * (edge.focal / edge.sigma / _AMPLE_PARALLAX) ** 2, 1))


def align(ours: Array, theirs: Array, weights: Array) -> tuple[Array, Array]:
    """The best rotation of directions [M, 3], and the squared gaps that it leaves."""
    left, _, right = np.linalg.svd((theirs.T * weights) @ ours)
    left[:, 2] *= np.linalg.det(left @ right)
    rotation = left @ right
    gaps = ours @ rotation.T - theirs
    return rotation, np.einsum("mi,mi->m", gaps, gaps)
