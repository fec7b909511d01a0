"""A star's poses: one edge gives depths, the others join, all are adjusted, each gets a verdict."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from mvloma_ros.core.camera import MIN_FORWARD
from mvloma_ros.core.estimate import Estimate, Scale, Status
from mvloma_ros.core.pose import Array, Mask
from mvloma_ros.core.settings import PoseSettings
from mvloma_ros.geometry.normal_equations import Depths
from mvloma_ros.geometry.observations import Observations
from mvloma_ros.geometry.robust import robust_cost
from mvloma_ros.geometry.star_adjustment import EdgeFit, adjust_alone
from mvloma_ros.geometry.structure import (
    AMPLE_SHARED,
    Structure,
    build_structure,
    monocular_structures,
    well_known,
)
from mvloma_ros.geometry.two_view import DISTINCT_DEGREES, TwoView, TwoViews, tie_margin
from mvloma_ros.geometry.verdict import judge, judge_rotation

# With this share of an edge's confidence within four sigmas, no other pose can do much better.
_CONVINCING_SHARE = 0.8


@dataclass(frozen=True)
class StarGeometry:
    estimates: list[Estimate]
    inverse_depths: Array
    """[K] along the centre's z axis, at the star's scale; NaN where unknown or not ahead."""

    @property
    def is_metric(self) -> bool:
        return any(estimate.scale is Scale.METRIC for estimate in self.estimates)


def estimate_star(
    edges: Sequence[Observations],
    keypoints: int,
    settings: PoseSettings,
    measured: Depths | None = None,
    pool: Executor | None = None,
) -> StarGeometry:
    """`keypoints` is how many the centre has. With their `measured` 1/z, edges are metric.

    Otherwise the unit is the points' median depth: for a fisheye, their median distance.
    """
    forward = _forward(edges, keypoints)
    views = TwoViews(edges, settings, pool)
    structures, scale = [], Scale.METRIC
    if settings.refine and measured is not None:
        found = build_structure(views, _along_rays(measured, forward), {}, metric=True)
        structures = [found] if found else []
    if settings.refine and not structures:
        structures, scale = monocular_structures(views, keypoints), Scale.STAR

    joined: dict[int, Estimate] = {}
    inverse_depths, known = np.full(keypoints, np.nan), np.zeros(keypoints, bool)
    if structures:
        best, *rivals = structures
        known = well_known(best.depths)
        unit = 1.0
        if scale is Scale.STAR and known.any():
            unit = float(np.median(best.depths.inverse[known]))
        uncertain = [i for i, fit in best.fits.items() if not _convinces(edges[i], fit)]
        views.prepare(uncertain)
        for index, fit in best.fits.items():
            estimate = judge(edges[index], fit, scale, unit, settings)
            if _has_rival(index, fit, rivals) or (
                index in uncertain and _prefers_another(edges[index], views[index], fit)
            ):
                estimate = estimate.as_ambiguous()
            if estimate.status is not Status.FAILED:
                joined[index] = estimate
        if any(estimate.scale is scale for estimate in joined.values()):
            inverse_depths[known] = best.depths.inverse[known] / unit / forward[known]
    views.prepare([index for index in range(len(edges)) if index not in joined])
    return StarGeometry(
        [joined.get(i) or _alone(edge, views[i], known, settings) for i, edge in enumerate(edges)],
        inverse_depths,
    )


def _forward(edges: Sequence[Observations], keypoints: int) -> Array:
    """[K]: the z of each keypoint's ray; NaN if that is not ahead, and 1 if it has no match."""
    forward = np.ones(keypoints)
    for edge in edges:
        forward[edge.tracks] = edge.center[:, 2]
    return np.where(forward > MIN_FORWARD, forward, np.nan)


def _along_rays(measured: Depths, forward: Array) -> Depths:
    inverse, information = measured.inverse * forward, measured.information / forward**2
    known = np.isfinite(inverse + information)
    return Depths(np.where(known, inverse, 0), np.where(known, information, 0))


def _convinces(edge: Observations, fit: EdgeFit) -> bool:
    return bool(np.average(fit.squared_errors < 16, weights=edge.confidence) >= _CONVINCING_SHARE)


def _has_rival(index: int, fit: EdgeFit, rivals: list[Structure]) -> bool:
    poses = (rival.fits[index].pose for rival in rivals if index in rival.fits)
    return any(pose.angle_to(fit.pose) > DISTINCT_DEGREES for pose in poses)


def _prefers_another(edge: Observations, view: TwoView, fit: EdgeFit) -> bool:
    """Whether the edge alone clearly fits another pose better."""
    if not view.poses or view.poses[0].angle_to(fit.pose) <= DISTINCT_DEGREES:
        return False
    own = robust_cost(edge.squared_errors(view.poses[0]))
    joint = robust_cost(np.minimum(edge.squared_errors(fit.pose), fit.squared_errors))
    return joint - own > 2 * tie_margin(own, len(edge))


def _alone(edge: Observations, view: TwoView, known: Mask, settings: PoseSettings) -> Estimate:
    """An edge that shares many `known` points and still did not join is at odds with the star."""
    if view.rotation is not None:
        return judge_rotation(edge, view.rotation, view.inliers)
    if not view.poses:
        return Estimate.failed(edge.matches)
    fit = adjust_alone(edge, view.poses[0])
    unit = 1 / max(float(np.linalg.norm(fit.pose.translation)), 1e-30)
    estimate = judge(edge, fit, Scale.UNIT, unit, settings)
    at_odds = known[edge.tracks].sum() >= AMPLE_SHARED
    return estimate.as_ambiguous() if at_odds or len(view.poses) > 1 else estimate
