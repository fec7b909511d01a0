"""Bringing a star's edges to one scale, through the depths of the centre's keypoints."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mvloma_ros.config import PoseSettings
from mvloma_ros.geometry import ransac
from mvloma_ros.geometry.adjustment import Adjustment, Depths, adjust, robust_cost
from mvloma_ros.geometry.observations import Observations
from mvloma_ros.geometry.pose import Array, Mask, Pose
from mvloma_ros.geometry.two_view import TwoView

_MIN_SHARED = 8
_AGREEMENT = 25.0
"""In sigmas squared."""
_DEPTH_SLACK = 0.03
"""Before adjustment, depths are also off by their edge's pose error."""


@dataclass(frozen=True)
class Structure:
    members: list[int]
    """The edges that joined, in the order of `adjustment`."""
    adjustment: Adjustment
    cost: float
    """Of all the edges that were offered: one that did not join counts as all outliers."""


def well_known(depths: Depths) -> Mask:
    """The inverse depths known to a fifth of their value."""
    return depths.information * depths.inverse**2 > 25


def seed_quality(edge: Observations, view: TwoView) -> float:
    """About how many points this edge alone can give a good depth."""
    inverse, information = edge.triangulate(view.poses[0])
    sharpness = np.minimum(inverse.clip(min=0) ** 2 * information / 900, 1)
    return float(sharpness[view.inliers].sum()) / len(view.poses)


def seed_depths(edge: Observations, pose: Pose, keypoints: int) -> Depths:
    return _fuse(Depths.unknown(keypoints), edge, pose)


def build_structure(
    edges: Sequence[Observations],
    views: Sequence[TwoView],
    offered: Sequence[int],
    depths: Depths,
    settings: PoseSettings,
    metric: bool,
) -> Structure | None:
    """Join the `offered` edges, best connected first, starting from `depths`; then adjust all."""
    measured = depths if metric else None
    poses: dict[int, Pose] = {}
    waiting = list(offered)
    while waiting:
        known = well_known(depths)
        index = max(waiting, key=lambda i: known[edges[i].tracks].sum())
        waiting.remove(index)
        pose = _place(edges[index], views[index], depths, settings)
        if pose is not None:
            poses[index] = pose
            depths = _fuse(depths, edges[index], pose)
    if not poses:
        return None
    adjustment = adjust([edges[i] for i in poses], list(poses.values()), depths.inverse, measured)
    left_out = sum(len(edges[i]) for i in offered if i not in poses)
    return Structure(
        list(poses), adjustment, adjustment.cost + robust_cost(np.full(left_out, np.inf))
    )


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


def _place(
    edge: Observations, view: TwoView, depths: Depths, settings: PoseSettings
) -> Pose | None:
    """The edge's own pose at the structure's scale or, where that fits badly, the pose from PnP."""
    shared = well_known(depths)[edge.tracks]
    if shared.sum() < _MIN_SHARED:
        return None
    inverse = depths.inverse[edge.tracks]
    candidates = []
    if (both := shared & view.inliers).any():
        candidates = [
            pose.scaled(float(np.median(edge.triangulate(pose)[0][both] / inverse[both])))
            for pose in view.poses
        ]
    errors = [_disagreement(edge, pose, depths) for pose in candidates]
    if len(candidates) != 1 or (errors[0][shared] < _AGREEMENT / 2).mean() < 0.75:
        points = edge.center[shared] / inverse[shared, None]
        threshold = 3 * settings.inlier_threshold
        candidates.append(
            ransac.absolute_pose(points, edge.neighbor[shared], edge.focal, threshold)
        )
        errors.append(_disagreement(edge, candidates[-1], depths))
    best = int(np.argmin([robust_cost(error) for error in errors]))
    agreeing = (errors[best][shared] < _AGREEMENT).sum()
    return candidates[best] if agreeing >= max(_MIN_SHARED, 0.3 * shared.sum()) else None
