"""One edge on its own: the poses that fit it, and whether it shows any translation at all."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from mvloma_ros.config import PoseSettings
from mvloma_ros.geometry import ransac
from mvloma_ros.geometry.adjustment import adjust_alone, robust_cost
from mvloma_ros.geometry.observations import Observations
from mvloma_ros.geometry.pose import Array, Mask, Pose

DISTINCT_DEGREES = 5.0
"""Poses closer than this are one answer, not two."""
_MIN_INLIER_SHARE = 0.3
_MIN_PARALLAX_SHARE = 0.1
_PLANAR_SHARE = 0.6
_CHI2_MEDIAN = 0.455


@dataclass(frozen=True)
class TwoView:
    poses: tuple[Pose, ...]
    """At unit length, likeliest first: two if ambiguous, none if failed or only turning."""
    inliers: Mask
    turn: Pose | None = None
    """The rotation, if that alone explains the matches."""


def is_supported(inliers: Mask, settings: PoseSettings) -> bool:
    """Whether these inliers are more than chance would give."""
    return bool(inliers.sum() >= max(settings.min_inliers, _MIN_INLIER_SHARE * len(inliers)))


def within(edge: Observations, squared_errors: Array, pixels: float) -> Mask:
    return squared_errors * edge.sigma**2 < pixels**2


def tie_margin(cost: float, matches: int) -> float:
    """How much worse a pose's cost can be by luck: of noise, of bias, and of two stray matches."""
    return 25 + cost * (4 / matches**0.5 + 0.1)


def analyse(edge: Observations, settings: PoseSettings) -> TwoView:
    nothing = TwoView((), np.zeros(len(edge), bool))
    if len(edge) < settings.min_inliers:
        return nothing
    threshold = settings.inlier_threshold
    pose, inliers = ransac.relative_pose(edge, threshold)
    supported = is_supported(inliers, settings)
    errors = edge.squared_errors(pose)

    turn = _fit_turn(edge, inliers if supported else ~nothing.inliers)
    turn_errors = edge.squared_errors(turn)
    turn_inliers = within(edge, turn_errors, 2 * threshold)
    noise = max(1.0, float(np.median(errors[inliers])) / _CHI2_MEDIAN) if supported else 1.0
    parallax = inliers & (turn_errors > 16 * noise) & ~within(edge, turn_errors, threshold)
    needed = max(settings.min_inliers / 2, _MIN_PARALLAX_SHARE * inliers.sum())
    if not supported or parallax.sum() < needed:
        return TwoView((), turn_inliers, turn) if is_supported(turn_inliers, settings) else nothing

    poses = _rank_with_plane_twin(edge, pose, inliers, threshold)
    if poses[0] is not pose:
        inliers = within(edge, edge.squared_errors(poses[0]), 2**0.5 * threshold)
    return TwoView(poses, inliers)


def _fit_turn(edge: Observations, start: Mask) -> Pose:
    """The rotation that best aligns the rays, by reweighted least squares."""
    ours, theirs = (r / np.linalg.norm(r, axis=1)[:, None] for r in (edge.center, edge.neighbor))
    weights = start / edge.sigma**2
    for _ in range(5):
        left, _, right = np.linalg.svd((theirs.T * weights) @ ours)
        rotation = left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right
        gaps = ((ours @ rotation.T - theirs) ** 2).sum(1) / edge.sigma**2
        weights = 1 / (edge.sigma * (1 + gaps / (4 * np.median(gaps[start]) + 1e-18))) ** 2
    return Pose(Rotation.from_matrix(rotation).as_matrix(), np.zeros(3))


def _rank_with_plane_twin(
    edge: Observations, pose: Pose, inliers: Mask, threshold: float
) -> tuple[Pose, ...]:
    """A plane fits two poses, and RANSAC returns either. Keep those that the matches allow."""
    candidates, on_plane = ransac.plane_poses(edge, inliers, 2 * threshold)
    if on_plane.sum() < _PLANAR_SHARE * inliers.sum():
        return (pose,)
    errors = edge.squared_errors(pose)
    cost = robust_cost(errors)
    margin = tie_margin(robust_cost(errors[inliers]), int(inliers.sum()))
    twins = [
        adjust_alone(edge, candidate)
        for candidate in candidates
        if candidate.angle_to(pose) > DISTINCT_DEGREES
        and robust_cost(edge.squared_errors(candidate)) < cost + 4 * margin
    ]
    twins = [twin for twin in twins if twin.poses[0].angle_to(pose) > DISTINCT_DEGREES]
    if not twins:
        return (pose,)
    twin = min(twins, key=lambda twin: twin.cost)
    other, excess = ransac.unit_length(twin.poses[0]), twin.cost - adjust_alone(edge, pose).cost
    ranked = (pose, other) if excess > 0 else (other, pose)
    return ranked if abs(excess) < margin else ranked[:1]
