"""From a star's edges to constraints between keyframes."""

from collections.abc import Mapping

import numpy as np

from mvloma_ros.core.estimate import Scale, Status
from mvloma_ros.core.map import Link
from mvloma_ros.core.pose import Array
from mvloma_ros.core.published import Key, PublishedEdge, PublishedKeyframe, PublishedStar

# An ambiguous edge counts if it has this many inliers, but its covariance does not cover its rival.
_AMBIGUOUS_INLIERS = 50
_AMBIGUOUS_INFLATION = 9.0
_AMBIGUOUS_SHARE = 0.1
# What calibration leaves over, as a share of the translation.
_LENGTH_SHARE = 0.01
# The least travel that a turn may hide, in scene depths.
_HIDDEN_TRAVEL = 0.02
# Deviations of the log ratio of two stars' units.
_METRIC_RATIO, _MEASURED_RATIO, _UNKNOWN_RATIO = 1e-4, 0.02, 1.0
_MIN_SHARED_POINTS = 15


def links_of(
    star: PublishedStar, points: Array, neighbors: Mapping[Key, PublishedKeyframe]
) -> list[Link]:
    """`points` are the centre's. `neighbors` holds those whose own stars were heard."""
    usable = [edge for edge in star.edges if _is_usable(edge)]
    if any(edge.estimate.scale is not Scale.UNIT for edge in usable):
        usable = [edge for edge in usable if not _is_direction(edge)]
    return [_link(star.center, points, edge, neighbors.get(edge.neighbor)) for edge in usable]


def _is_usable(edge: PublishedEdge) -> bool:
    if edge.estimate.status is Status.AMBIGUOUS:
        return len(edge.center_indices) >= _AMBIGUOUS_INLIERS
    return edge.estimate.status is not Status.FAILED


def _is_direction(edge: PublishedEdge) -> bool:
    return edge.estimate.scale is Scale.UNIT and edge.estimate.status is not Status.ROTATION_ONLY


def _link(
    center: PublishedKeyframe,
    points: Array,
    edge: PublishedEdge,
    neighbor: PublishedKeyframe | None,
) -> Link:
    estimate, covariance = edge.estimate, np.zeros((7, 7))
    pose, parallax = estimate.neighbor_from_center, np.radians(estimate.parallax)
    assert pose is not None
    covariance[:6, :6] = estimate.covariance
    if estimate.status is Status.ROTATION_ONLY:
        covariance[:3, :3] = max(3 * parallax, _HIDDEN_TRAVEL) ** 2 * np.eye(3)
    elif _is_direction(edge):
        # In scene depths, the length is about the parallax.
        pose = pose.scaled(parallax)
        covariance[:3] *= parallax
        covariance[:, :3] *= parallax
        covariance[:3, :3] += np.outer(pose.translation, pose.translation)
    length = np.linalg.norm(pose.translation)
    floor = np.repeat([_LENGTH_SHARE * length, 0.0], 3)
    if estimate.status is Status.AMBIGUOUS:
        covariance *= _AMBIGUOUS_INFLATION
        floor = _AMBIGUOUS_SHARE * np.repeat([length, parallax], 3)
    covariance[:6, :6] += np.diag(floor**2 + 1e-10)

    ratio, deviation = 1.0, _UNKNOWN_RATIO
    if neighbor and neighbor.metric and center.metric:
        deviation = _METRIC_RATIO
    elif neighbor:
        depths = pose.apply(points[edge.center_indices])[:, 2]
        ratios = depths * neighbor.inverse_depths[edge.neighbor_indices]
        if (ratios > 0).sum() >= _MIN_SHARED_POINTS:
            ratio, deviation = 1 / float(np.median(ratios[ratios > 0])), _MEASURED_RATIO
    covariance[6, 6] = deviation**2
    return Link(center.key, edge.neighbor, pose, ratio, covariance, estimate.status is Status.OK)


def doubt(link: Link) -> float:
    """One number for how uncertain a link is."""
    return float(np.trace(link.covariance[:6, :6]) + 1e-3 * link.covariance[6, 6])
