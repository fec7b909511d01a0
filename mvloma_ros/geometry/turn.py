"""Explaining matches by a turn of the camera alone."""

import numpy as np

from mvloma_ros.geometry.observations import Observations
from mvloma_ros.geometry.pose import Array, Mask, Pose

# The most that a rolling shutter shears a hand-held image, in radians.
_MAX_SHEAR = np.radians(2.0)
_MIN_EVIDENCE = 7.0


def fit_turn(edge: Observations, start: Mask) -> Pose:
    """The rotation that best aligns the rays, by reweighted least squares."""
    ours, theirs = (r / np.linalg.norm(r, axis=1)[:, None] for r in (edge.center, edge.neighbor))
    weights = start / edge.sigma**2
    for _ in range(5):
        left, _, right = np.linalg.svd((theirs.T * weights) @ ours)
        rotation = left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right
        gaps = ((ours @ rotation.T - theirs) ** 2).sum(1) / edge.sigma**2
        weights = 1 / (edge.sigma * (1 + gaps / (4 * np.median(gaps[start]) + 1e-18))) ** 2
    return Pose(rotation, np.zeros(3))


def could_be_shutter(edge: Observations, pose: Pose, inliers: Mask) -> bool:
    """Whether what looks like parallax might be a turn, seen through a rolling shutter.

    Rows exposed at different times shear the image, and a false translation fits that well.
    """
    turned = edge.center @ fit_turn(edge, inliers).rotation.T
    errors, sigma = edge.errors(turned)[inliers], edge.sigma[inliers]

    def typical(sigmas: Array) -> float:
        return float(np.quantile(sigmas * sigma, 0.8))

    if typical(np.linalg.norm(errors, axis=1)) > _MAX_SHEAR * edge.focal:
        return False
    x, y, _ = edge.neighbor[inliers].T
    flows = np.array([[-x * y, 1 + x * x, -y], [-1 - y * y, x * y, x]]).transpose(2, 0, 1)
    flows = edge.whiten[inliers] @ flows
    # A turn, and for each image a further one in proportion to the row.
    rows = np.ones_like(y), y, edge.center[inliers, 1]
    design = np.concatenate([flows * row[:, None, None] for row in rows], axis=2).reshape(-1, 9)
    prior = np.diag(np.repeat([1e-6, 1e4, 1e4], 3))
    fit = np.linalg.solve(design.T @ design + prior, design.T @ errors.ravel())
    unexplained = np.linalg.norm(errors - (design @ fit).reshape(-1, 2), axis=1)
    return typical(unexplained) < _MIN_EVIDENCE * typical(edge.squared_errors(pose)[inliers] ** 0.5)
