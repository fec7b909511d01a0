"""Bringing a star's edges to one scale, through the depths of the centre's keypoints."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mvloma_ros.core.pose import Array, Mask, Pose, directions
from mvloma_ros.geometry import ransac
from mvloma_ros.geometry.normal_equations import Depths
from mvloma_ros.geometry.observations import Observations
from mvloma_ros.geometry.pinholes import Pinholes
from mvloma_ros.geometry.robust import robust_cost
from mvloma_ros.geometry.rotation import align, parallax_support
from mvloma_ros.geometry.star_adjustment import EdgeFit, adjust
from mvloma_ros.geometry.two_view import TwoView, TwoViews, tie_margin

_SEEDS_AT_A_TIME = 2
"""Edges whose RANSAC runs at once. The first two nearly always hold a good one."""
_HIDING_SHUTTER = 0.05
"""A shutter's spread, as a share of the star's widest parallax."""
_MIN_SHARED = 8
"""Points with a depth. PnP needs three, and the rest check it."""
AMPLE_SHARED = 30
"""With this many, PnP is sure enough that an edge which fails it is wrong."""
_AGREEMENT = 25.0
"""In sigmas squared."""
_DEPTH_SLACK = 0.03
"""Before adjustment, depths are also off by their edge's pose error."""


@dataclass(frozen=True)
class Structure:
    fits: dict[int, EdgeFit]
    """Of the edges that joined, by their index."""
    depths: Depths
    cost: float
    """Of all the edges: one that did not join counts as all outliers."""
    shutter: float


def well_known(depths: Depths) -> Mask:
    """The inverse depths known to a fifth of their value."""
    return depths.information * depths.inverse**2 > 25


def monocular_structures(views: TwoViews, keypoints: int) -> list[Structure]:
    """The best structure, then any rival that fits as well: a plane's twin, or a mirror image."""
    seed = _choose_seed(views)
    if seed is None:
        return []
    built = (
        build_structure(
            views, _fuse(Depths.unknown(keypoints), views.edges[seed], pose), {seed: pose}, False
        )
        for pose in views[seed].poses
    )
    ranked = sorted(filter(None, built), key=lambda structure: structure.cost)
    if ranked and (mirror := _mirror_image(views.edges, ranked[0])):
        ranked = sorted([*ranked, mirror], key=lambda structure: structure.cost)
    if len(ranked) < 2:
        return ranked
    errors = np.concatenate([fit.squared_errors for fit in ranked[0].fits.values()])
    inlying = errors[errors < _AGREEMENT]
    margin = tie_margin(robust_cost(inlying), max(1, len(inlying)))
    return [structure for structure in ranked if structure.cost - ranked[0].cost < margin]


def build_structure(
    views: TwoViews, depths: Depths, poses: dict[int, Pose], metric: bool
) -> Structure | None:
    """Join edges to `depths` and `poses`, best connected first; then adjust them all."""
    edges, measured = views.edges, depths if metric else None
    waiting = [index for index in range(len(edges)) if index not in poses]
    while waiting:
        known = well_known(depths)
        index = max(waiting, key=lambda i: known[edges[i].tracks].sum())
        waiting.remove(index)
        pose = _place(views, index, depths)
        if pose is not None:
            poses = poses | {index: pose}
            depths = _fuse(depths, edges[index], pose)
    return _adjusted(edges, poses, depths.inverse, measured) if poses else None


def _mirror_image(edges: Sequence[Observations], structure: Structure) -> Structure | None:
    """The fit with near and far swapped and the camera moving the other way.

    Only perspective tells the two apart, so it is tried where a shutter could hide that.
    """
    known = well_known(structure.depths)
    if not known.any():
        return None
    far, middle, near = np.quantile(structure.depths.inverse[known], [0.05, 0.5, 0.95])
    reach = max(np.linalg.norm(fit.pose.translation) for fit in structure.fits.values())
    if structure.shutter < _HIDING_SHUTTER * reach * middle:
        return None
    poses = {}
    for index, fit in structure.fits.items():
        rays, across = edges[index].center, Pinholes.of(edges[index]).from_neighbor.rotation[:2]
        sideways = across @ fit.pose.translation @ across
        seen = rays @ fit.pose.rotation.T + (far + near) * sideways
        rotation = align(directions(rays), directions(seen), edges[index].confidence)[0]
        poses[index] = Pose(rotation, fit.pose.translation - 2 * sideways)
    return _adjusted(edges, poses, far + near - structure.depths.inverse.clip(far, near), None)


def _adjusted(
    edges: Sequence[Observations],
    poses: dict[int, Pose],
    inverse_depths: Array,
    measured: Depths | None,
) -> Structure:
    found = adjust([edges[i] for i in poses], list(poses.values()), inverse_depths, measured)
    left_out = sum(len(edge) for index, edge in enumerate(edges) if index not in poses)
    cost = found.cost + robust_cost(np.full(left_out, np.inf))
    return Structure(dict(zip(poses, found.edges, strict=True)), found.depths, cost, found.shutter)


def _choose_seed(views: TwoViews) -> int | None:
    """The edge that gives the most good depths, among the most promising that have a pose."""
    edges = views.edges
    order = sorted(range(len(edges)), key=lambda index: -parallax_support(edges[index]))
    for start in range(0, len(order), _SEEDS_AT_A_TIME):
        tried = order[start : start + _SEEDS_AT_A_TIME]
        views.prepare(tried)
        if posed := [index for index in tried if views[index].poses]:
            return max(posed, key=lambda index: _good_depths(edges[index], views[index]))
    return None


def _good_depths(edge: Observations, view: TwoView) -> float:
    inverse, information = edge.triangulate(view.poses[0])
    sharpness = np.minimum(inverse.clip(min=0) ** 2 * information / 900, 1)
    return float(sharpness[view.inliers].sum()) / len(view.poses)


def _disagreement(edge: Observations, pose: Pose, depths: Depths) -> Array:
    """[M] in sigmas squared: off the epipolar line, and along it from the depth known so far."""
    inverse, information = edge.triangulate(pose)
    inverse, before = inverse.clip(min=0), depths.inverse[edge.tracks]
    variance = 1 / (information + 1e-12) + 1 / (depths.information[edge.tracks] + 1e-12)
    along = (inverse - before) ** 2 / (variance + (_DEPTH_SLACK * before) ** 2)
    return edge.squared_errors(pose, inverse) + along


def _fuse(depths: Depths, edge: Observations, pose: Pose) -> Depths:
    agrees = _disagreement(edge, pose, depths) < _AGREEMENT
    inverse, information = (values[agrees] for values in edge.triangulate(pose))
    tracks = edge.tracks[agrees]
    fused = Depths(depths.inverse.copy(), depths.information.copy())
    fused.information[tracks] += information
    share = information / (fused.information[tracks] + 1e-30)
    fused.inverse[tracks] += share * (inverse.clip(min=0) - fused.inverse[tracks])
    return fused


def _place(views: TwoViews, index: int, depths: Depths) -> Pose | None:
    """The pose from PnP or, where that is in doubt, the edge's own at the structure's scale."""
    edge = views.edges[index]
    shared = well_known(depths)[edge.tracks]
    if shared.sum() < _MIN_SHARED:
        return None
    inverse = depths.inverse[edge.tracks]
    candidates = [ransac.absolute_pose(edge, shared, inverse, 3 * views.settings.inlier_threshold)]
    errors = [_disagreement(edge, candidates[0], depths)]
    if (
        shared.sum() < AMPLE_SHARED
        or np.average(errors[0] < _AGREEMENT, weights=edge.confidence) < 0.75
    ):
        both = shared & views[index].inliers
        for pose in views[index].poses if both.any() else ():
            length = float(np.median(edge.triangulate(pose)[0][both] / inverse[both]))
            candidates.append(pose.scaled(length))
            errors.append(_disagreement(edge, candidates[-1], depths))
    best = int(np.argmin([robust_cost(error) for error in errors]))
    agreeing = (errors[best][shared] < _AGREEMENT).sum()
    return candidates[best] if agreeing >= max(_MIN_SHARED, 0.3 * shared.sum()) else None
