"""Taking up a keyframe's landmarks, which arrive when the camera has moved on.

They are sought in the newest frame, and then put where that frame's pose needs them to be. So the
segment's poses do not jump: what changes is where the map lies in the segment.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.local_map import MIN_SHARED_DEPTHS, LocalMap
from mvloma_ros.core.pose import Array, Pose
from mvloma_ros.geometry.reprojection import Indices
from mvloma_ros.geometry.resection import Exposure, Prior, resect
from mvloma_ros.tracking import patches
from mvloma_ros.tracking.judging import OUTLIER
from mvloma_ros.tracking.points import Points, Trust
from mvloma_ros.tracking.segment import FOLLOWED, MIN_POINTS, Segment
from mvloma_ros.tracking.sighting import Sighting

_DEPTH_SHARE = 0.04
"""A landmark's typical error, as a share of its inverse depth."""
_MOST = 100
"""Landmarks that are followed. The tracker's own corners fill the cells that they leave."""
_POSE_SIGMA = 0.1
"""In scene depths and in radians: more than the tracker drifts while it waits for a keyframe."""
_UNIT_NOISE, _UNIT_GAIN = 0.1, 0.3
"""A change of the unit by less than that share is mostly noise, so only a part of it is taken."""


@dataclass(frozen=True)
class Memory:
    """A tracked frame, kept in case it becomes a keyframe."""

    segment: Segment
    sighting: Sighting
    pixels: Array
    """Of its points whose depth was known."""
    inverse_distances: Array

    @classmethod
    def of(cls, segment: Segment) -> "Memory":
        points = segment.points
        known = segment.seen & points.known & (points.trust >= Trust.NEW)
        inverse = points.inverse_distances(segment.last.pose)[known]
        return cls(segment, segment.last, points.pixels[known], inverse)


@dataclass(frozen=True)
class Uptake:
    pose: Pose
    """The keyframe's, in the segment."""
    unit: float
    """The segment's, in the map's."""
    landmarks: int
    """How many were found in the newest frame."""


def take_up(memory: Memory, local: LocalMap, before: float | None) -> Uptake:
    """`before` is the segment's unit in the map's, if that is known."""
    segment, then = memory.segment, memory.sighting
    lens, pixels = then.image.lens(local.lens), local.pixels.astype(float) / then.image.shrink
    distances = np.linalg.norm(
        local.positions - local.keyframes[0].world_from_camera.translation, axis=1
    )
    in_metres = segment.metric and local.metric
    measured = 1.0 if in_metres else _unit(memory, pixels, distances, before)
    typical = float(np.median(distances)) if len(distances) else local.keyframes[0].depth
    unit = measured or typical / then.depth

    chosen = _spread(then, pixels, lens)
    new = Points.hosted(
        then.image.levels[0], pixels[chosen], lens, Exposure(then.pose), then.stamp_ns
    )
    new.inverse_depths = np.linalg.norm(new.directions, axis=1) * unit / distances[chosen]
    # The pixels' own rays lack what the map has found of the keyframe's shutter.
    there = local.keyframes[0].world_from_camera.inverse().apply(local.positions[chosen])
    new.directions = there @ then.pose.rotation.T * (new.inverse_depths / unit)[:, None]
    new.sigmas = _DEPTH_SHARE * new.inverse_depths
    new.measured[:], new.trust[:] = True, Trust.LANDMARK
    new = new[np.isfinite(new.inverse_depths)]
    shift = Pose.identity()
    if len(new) >= MIN_POINTS and then.stamp_ns != segment.last.stamp_ns:
        found = _find(new, then, segment.last, lens)
        if found is None:
            return Uptake(then.pose, unit, 0)
        shift = segment.last.pose @ found.inverse()
        new.move(shift)
    new = new[~segment.moving.covers(new.pixels) | (new.seen_ns != segment.last.stamp_ns)]
    if len(new) < MIN_POINTS:
        return Uptake(then.pose, unit, 0)
    _rehost(segment, lens, forget=not measured)
    segment.add(new)
    segment.has_scale = True
    return Uptake(
        (shift @ then.pose).normalised(), unit, int((new.seen_ns == segment.last.stamp_ns).sum())
    )


def _unit(memory: Memory, pixels: Array, distances: Array, before: float | None) -> float | None:
    """By the depths of the tracker's points that lie nearest to landmarks."""
    if min(len(memory.pixels), len(pixels)) < MIN_SHARED_DEPTHS:
        return before
    gaps, nearest = KDTree(pixels).query(memory.pixels)
    close = np.argsort(gaps)[: max(MIN_SHARED_DEPTHS, len(gaps) // 3)]
    unit = float(np.median(memory.inverse_distances[close] * distances[nearest[close]]))
    if before and abs(unit / before - 1) < _UNIT_NOISE:
        return before + _UNIT_GAIN * (unit - before)
    return unit


def _spread(then: Sighting, pixels: Array, lens: Camera) -> Indices:
    """One from each cell, and then a second. The older a landmark is, the sooner."""
    size = np.array([lens.width, lens.height]) - 1 - patches.MARGIN
    usable = np.flatnonzero(((pixels >= patches.MARGIN) & (pixels <= size)).all(1))
    cells = then.image.grid.cells(pixels[usable])
    order = np.argsort(cells, kind="stable")
    ranks = np.arange(len(order)) - np.searchsorted(cells[order], cells[order])
    return np.asarray(usable[order[np.lexsort((order, ranks))[:_MOST]]])


def _find(new: Points, then: Sighting, now: Sighting, lens: Camera) -> Pose | None:
    """The newest frame's pose by these landmarks alone. Those that agree are marked as seen."""
    view = new.projected(now.view, lens)
    at = np.flatnonzero(view.inside)
    warps, pixels = new.warps(at, view, now.pose), view.pixels[at]
    for level in 2, 1:
        coarse = patches.cut(then.image.levels[level], new.pixels[at] / 2**level)
        aligned = patches.align(now.image.levels[level], coarse, warps, pixels / 2**level)
        pixels = np.where(
            aligned.correlations[:, None] > FOLLOWED, aligned.pixels * 2**level, pixels
        )
    aligned = patches.align(now.image.levels[0], new.patches[at], warps, pixels)
    good = aligned.correlations > FOLLOWED
    if good.sum() < MIN_POINTS:
        return None
    at, pixels = at[good], aligned.pixels[good]
    sigmas = np.repeat([_POSE_SIGMA * now.depth, _POSE_SIGMA, 1e-6, 1e-6], 3)
    prior = Prior(now.view, sigmas)
    seen = view.error_maps(at, pixels, aligned.roots[good])
    fit = resect(new.rays(at), seen, np.ones(len(at)), now.view, prior, 8)
    agrees = fit.squared_errors < OUTLIER * fit.variance
    if agrees.sum() < max(MIN_POINTS, view.inside.sum() / 4):
        return None
    new.pixels[at[agrees]], new.seen_ns[at[agrees]] = pixels[agrees], now.stamp_ns
    return fit.view.pose


def _rehost(segment: Segment, lens: Camera, forget: bool) -> None:
    """The points in view start again from the newest frame, through the map's `lens`, so that
    their drift does not work against the landmarks. With `forget`, so do their depths."""
    points, last = segment.points[segment.seen], segment.last
    lengths = np.linalg.norm(points.rays().in_camera(last.pose), axis=1)
    origins, directions = last.view.rays(lens.rays(points.pixels))
    stretch = np.linalg.norm(directions, axis=1) / lengths
    points.origins, points.directions = origins, directions
    points.axes *= stretch[:, None, None]
    points.inverse_depths, points.sigmas = stretch * points.inverse_depths, stretch * points.sigmas
    if forget:
        guesses = stretch * lengths / last.depth
        points = replace(points, inverse_depths=guesses, sigmas=guesses.copy())
        points.measured[:] = False
    elif not segment.metric:  # they must not hold on to a scale that the map has corrected
        points.measured[:] = False
        points.sigmas = np.maximum(points.sigmas, _UNIT_NOISE / 2 * points.inverse_depths)
    points.trust = np.minimum(points.trust, Trust.CONFIRMED)
    segment.points, segment.lens = points[np.isfinite(stretch)], lens
