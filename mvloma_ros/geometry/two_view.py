"""One edge on its own: the poses that fit it, and whether it shows any translation at all."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from mvloma_ros.core.pose import Array, Mask, Pose
from mvloma_ros.core.settings import PoseSettings
from mvloma_ros.geometry import ransac
from mvloma_ros.geometry.observations import Observations
from mvloma_ros.geometry.robust import robust_cost
from mvloma_ros.geometry.rotation import fit_rotation

DISTINCT_DEGREES = 5.0
"""Poses closer than this are one answer, not two."""
_MIN_INLIER_SHARE = 0.15
"""Of the matches. A pose that RANSAC fits to random ones explains less."""
_MIN_CONFIDENCE_SHARE = 0.3
"""Of the network's total. A true pose explains the matches that it was surest of."""
# Unrelated images can give two dozen matches that fit some pose, but not confident ones.
MIN_CONFIDENCE = 6.0
MIN_PARALLAX_SHARE = 0.1
_PLANAR_SHARE = 0.6
# RANSAC only has to find the right basin; the adjustment then uses every match.
_RANSAC_SAMPLE = 200
_RANSAC_CONFIDENCE_SHARE = 0.9
_CHI2_MEDIAN = 0.455


@dataclass(frozen=True)
class TwoView:
    poses: tuple[Pose, ...]
    """At unit length, likeliest first: two if ambiguous, none if failed or only turning."""
    inliers: Mask
    rotation: Pose | None = None
    """The rotation, if that alone explains the matches."""


class TwoViews:
    """A star's edges. Each is analysed alone only if that is asked for, and then once."""

    def __init__(
        self, edges: Sequence[Observations], settings: PoseSettings, pool: Executor | None
    ) -> None:
        self.edges, self.settings, self._pool = edges, settings, pool
        self._done: dict[int, TwoView] = {}

    def prepare(self, indices: Iterable[int]) -> None:
        """Analyse these side by side."""
        missing = [index for index in indices if index not in self._done]
        run = self._pool.map if self._pool and len(missing) > 1 else map
        views = run(analyse, [self.edges[i] for i in missing], [self.settings] * len(missing))
        self._done.update(zip(missing, views, strict=True))

    def __getitem__(self, index: int) -> TwoView:
        self.prepare([index])
        return self._done[index]


def is_supported(edge: Observations, inliers: Mask, settings: PoseSettings) -> bool:
    """Whether these inliers are more than chance would give, and hold the confident matches."""
    enough = inliers.sum() >= max(settings.min_inliers, _MIN_INLIER_SHARE * len(edge))
    needed = max(MIN_CONFIDENCE, _MIN_CONFIDENCE_SHARE * edge.confidence.sum())
    return bool(enough and edge.confidence[inliers].sum() >= needed)


def within(edge: Observations, squared_errors: Array, pixels: float) -> Mask:
    return squared_errors * edge.sigma**2 < pixels**2


def fitting(edge: Observations, squared_errors: Array, settings: PoseSettings) -> Mask:
    """The inliers. The threshold is on error shared by both images; these are all in one."""
    return within(edge, squared_errors, 2**0.5 * settings.inlier_threshold)


def tie_margin(cost: float, matches: int) -> float:
    """How much worse a pose's cost can be by luck: of noise, of bias, and of two stray matches."""
    return 25 + cost * (4 / matches**0.5 + 0.1)


def analyse(edge: Observations, settings: PoseSettings) -> TwoView:
    nothing = TwoView((), np.zeros(len(edge), bool))
    if len(edge) < settings.min_inliers:
        return nothing
    threshold = settings.inlier_threshold
    pose = ransac.relative_pose(edge, threshold, _confident(edge), _RANSAC_SAMPLE)
    errors = edge.squared_errors(pose)
    inliers = fitting(edge, errors, settings)
    supported = is_supported(edge, inliers, settings)

    rotation = fit_rotation(edge, inliers if supported else ~nothing.inliers)
    rotation_errors = edge.squared_errors(rotation)
    rotation_inliers = within(edge, rotation_errors, 2 * threshold)
    noise = max(1.0, float(np.median(errors[inliers])) / _CHI2_MEDIAN) if supported else 1.0
    parallax = inliers & (rotation_errors > 16 * noise) & ~within(edge, rotation_errors, threshold)
    needed = max(settings.min_inliers / 2, MIN_PARALLAX_SHARE * inliers.sum())
    if not supported or parallax.sum() < needed:
        return (
            TwoView((), rotation_inliers, rotation)
            if is_supported(edge, rotation_inliers, settings)
            else nothing
        )

    poses = _rank_with_plane_twin(edge, pose, inliers, threshold)
    if poses[0] is not pose:
        inliers = fitting(edge, edge.squared_errors(poses[0]), settings)
    return TwoView(poses, inliers)


def _confident(edge: Observations) -> slice:
    """The matches that hold most of the confidence."""
    held = np.cumsum(edge.confidence)
    end = max(_RANSAC_SAMPLE // 4, int(np.searchsorted(held, _RANSAC_CONFIDENCE_SHARE * held[-1])))
    return slice(end)


def _rank_with_plane_twin(
    edge: Observations, pose: Pose, inliers: Mask, threshold: float
) -> tuple[Pose, ...]:
    """A plane fits two poses, and RANSAC returns either. Keep those that the matches allow."""
    candidates, on_plane = ransac.plane_poses(edge, inliers, 2 * threshold)
    if on_plane < _PLANAR_SHARE:
        return (pose,)
    errors = edge.squared_errors(pose)
    cost = robust_cost(errors)
    margin = tie_margin(robust_cost(errors[inliers]), int(inliers.sum()))
    twins = [
        ransac.polish(edge, candidate, inliers, threshold)
        for candidate in candidates
        if candidate.angle_to(pose) > DISTINCT_DEGREES
        and robust_cost(edge.squared_errors(candidate)) < cost + 4 * margin
    ]
    twins = [twin for twin in twins if twin.angle_to(pose) > DISTINCT_DEGREES]
    if not twins:
        return (pose,)
    pose = ransac.polish(edge, pose, inliers, threshold)
    costs = [robust_cost(edge.squared_errors(twin)) for twin in twins]
    other, excess = (
        twins[int(np.argmin(costs))],
        min(costs) - robust_cost(edge.squared_errors(pose)),
    )
    ranked = (pose, other) if excess > 0 else (other, pose)
    return ranked if abs(excess) < margin else ranked[:1]
