"""A star's poses: each edge alone, then all together, then a verdict on each."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np

from mvloma_ros.config import PoseSettings
from mvloma_ros.geometry.adjustment import Depths, adjust_alone, robust_cost
from mvloma_ros.geometry.estimate import Estimate, Scale, Status
from mvloma_ros.geometry.observations import Observations
from mvloma_ros.geometry.pose import Array, Pose
from mvloma_ros.geometry.structure import (
    Structure,
    build_structure,
    seed_depths,
    seed_quality,
    well_known,
)
from mvloma_ros.geometry.two_view import DISTINCT_DEGREES, TwoView, analyse, tie_margin
from mvloma_ros.geometry.verdict import judge, judge_turn


@dataclass(frozen=True)
class StarGeometry:
    estimates: list[Estimate]
    inverse_depths: Array
    """[K] along the centre's z axis, at the star's scale; NaN where unknown."""


def estimate_star(
    edges: Sequence[Observations],
    keypoints: int,
    settings: PoseSettings,
    measured: Depths | None = None,
    pool: Executor | None = None,
) -> StarGeometry:
    """`keypoints` is how many the centre has. With their `measured` depths, edges are metric."""
    views = list((pool.map if pool else map)(analyse, edges, [settings] * len(edges)))
    structures, scale = [], Scale.METRIC
    if settings.refine and measured is not None:
        found = build_structure(edges, views, range(len(edges)), measured, settings, metric=True)
        structures = [found] if found else []
    if settings.refine and not structures:
        structures, scale = _monocular_structures(edges, views, keypoints, settings), Scale.STAR

    joined: dict[int, Estimate] = {}
    inverse_depths = np.full(keypoints, np.nan)
    if structures:
        best = structures[0].adjustment
        known = well_known(best.depths)
        # A monocular star's unit is the median depth of its points.
        unit = (
            float(np.median(best.depths.inverse[known]))
            if scale is Scale.STAR and known.any()
            else 1
        )
        inverse_depths[known] = best.depths.inverse[known] / unit
        for slot, index in enumerate(structures[0].members):
            pose = best.poses[slot]
            estimate = judge(
                edges[index],
                pose,
                best.squared_errors[slot],
                best.covariances[slot],
                scale,
                unit,
                settings,
            )
            rivals = [_pose_in(rival, index) for rival in structures[1:]]
            if _has_rival(edges[index], views[index], pose, rivals):
                estimate = _in_doubt(estimate)
            if estimate.status is not Status.FAILED:
                joined[index] = estimate
    return StarGeometry(
        [joined.get(i) or _alone(edges[i], view, settings) for i, view in enumerate(views)],
        inverse_depths,
    )


def _monocular_structures(
    edges: Sequence[Observations], views: list[TwoView], keypoints: int, settings: PoseSettings
) -> list[Structure]:
    """The best structure, then its rival if a planar scene allows a second that fits as well."""
    seeds = [index for index, view in enumerate(views) if view.poses]
    if not seeds:
        return []
    seed = max(seeds, key=lambda index: seed_quality(edges[index], views[index]))
    offered = [index for index, view in enumerate(views) if view.turn is None]
    starts = (seed_depths(edges[seed], pose, keypoints) for pose in views[seed].poses)
    built = (build_structure(edges, views, offered, s, settings, metric=False) for s in starts)
    ranked = sorted(filter(None, built), key=lambda structure: structure.cost)
    if len(ranked) < 2:
        return ranked
    errors = np.concatenate(ranked[0].adjustment.squared_errors)
    inlying = errors[errors < 25]
    margin = tie_margin(robust_cost(inlying), max(1, len(inlying)))
    return ranked if ranked[1].cost - ranked[0].cost < margin else ranked[:1]


def _pose_in(structure: Structure, index: int) -> Pose | None:
    return dict(zip(structure.members, structure.adjustment.poses, strict=True)).get(index)


def _has_rival(edge: Observations, view: TwoView, pose: Pose, rivals: list[Pose | None]) -> bool:
    """Whether another structure fits as well, or the edge alone clearly prefers another pose."""
    if any(rival and rival.angle_to(pose) > DISTINCT_DEGREES for rival in rivals):
        return True
    if not view.poses or view.poses[0].angle_to(pose) <= DISTINCT_DEGREES:
        return False
    own, joint = (robust_cost(edge.squared_errors(p)) for p in (view.poses[0], pose))
    return joint - own > 2 * tie_margin(own, len(edge))


def _in_doubt(estimate: Estimate) -> Estimate:
    return replace(estimate, status=Status.AMBIGUOUS) if estimate.status is Status.OK else estimate


def _alone(edge: Observations, view: TwoView, settings: PoseSettings) -> Estimate:
    if view.turn is not None:
        return judge_turn(edge, view.turn, view.inliers)
    if not view.poses:
        return Estimate.failed(edge.matches)
    fit = adjust_alone(edge, view.poses[0])
    pose = fit.poses[0]
    unit = 1 / float(np.linalg.norm(pose.translation))
    estimate = judge(
        edge, pose, fit.squared_errors[0], fit.covariances[0], Scale.UNIT, unit, settings
    )
    return _in_doubt(estimate) if len(view.poses) > 1 else estimate
