"""Visual odometry over one unbroken stretch of frames. Its poses never jump."""

from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.frame import Frame
from mvloma_ros.core.pose import Array, Mask, Pose
from mvloma_ros.geometry.reprojection import Indices
from mvloma_ros.geometry.resection import Exposure, Prior, Projection, Resection, resect
from mvloma_ros.tracking import patches
from mvloma_ros.tracking.corners import new_corners
from mvloma_ros.tracking.judging import OUTLIER, Found, judge, triangulate
from mvloma_ros.tracking.motion_mask import MotionMask
from mvloma_ros.tracking.points import Points, Trust, patch_axes
from mvloma_ros.tracking.pyramid import Pyramid
from mvloma_ros.tracking.readout import Readout
from mvloma_ros.tracking.sighting import Sighting

MIN_POINTS = 10
"""Fewer can agree on a pose by chance."""
FOLLOWED, RECOGNISED = 0.75, 0.88
"""The correlation of a patch that optical flow has led to, and of one that had only a guess."""
_WEIGHTS = np.array([0, 0, 0.3, 1, 2])
"""By `Trust`. Only those of 1 and more say what an outlier is."""
_MOST_VARIANCE = 40.0
"""With errors typically six times their sigma, the points agree on nothing."""
_RETRIES, _MOST_POINTS = 20, 400
"""Points that were not seen and are sought in each frame, and all that are kept."""
_REFILL = 0.8
"""New corners are sought once the filled cells have fallen to this share."""
_REFILL_NS = 500_000_000
"""And at least this often, for what has come into view of a parked camera."""
_ZOOMS = 0.6, 1.7
"""Of a patch's area. Beyond these it is cut anew."""
_ACCELERATIONS = np.repeat([8.0, 30.0], 3)
"""In scene depths and in radians, a second squared: those of a camera shaken by hand."""


@dataclass(frozen=True)
class Support:
    """What a pose rests on."""

    covariance: Array
    """[6, 6] of a shift and a rotation on the camera's axes."""
    points: int
    with_depth: int
    landmarks: int


class Segment:
    """It has a unit of its own unless it is `metric`."""

    def __init__(
        self,
        frame: Frame,
        first: Sighting,
        lens: Camera,
        readout: Readout,
        moving: MotionMask | None,
    ) -> None:
        self.last, self._readout, image = first, readout, first.image
        self.lens, self.metric = image.lens(lens), frame.depth is not None
        self.points = Points.hosted(image.levels[0], np.empty((0, 2)), self.lens, first.view, 0)
        self.start_ns, self.has_scale = first.stamp_ns, self.metric
        """One camera gets its scale with the map's first landmarks."""
        self.moving = deepcopy(moving) or MotionMask(image.grid)
        self._filled, self._refilled_ns, self._turn = 0, 0, 0
        self._refill(frame)
        self._measure_depth()

    @property
    def seen(self) -> Mask:
        """In the last frame that was tracked."""
        return np.asarray(self.points.seen_ns == self.last.stamp_ns)

    @property
    def still(self) -> Points:
        """The points of the still world in that frame."""
        return self.points[self.seen & (self.points.trust >= Trust.NEW)]

    def follow(self, frame: Frame, image: Pyramid, predicted: Pose) -> Support | None:
        """None if the frame does not show enough of its points. It is then as before."""
        points, last, seconds = self.points, self.last, (frame.stamp_ns - self.last.stamp_ns) / 1e9
        prior = self._prior(predicted, predicted, seconds)
        view = points.projected(prior.mean, self.lens)
        moving = points.trust[:, None] <= Trust.SUSPECT
        guesses = np.where(moving, points.pixels + points.flow, view.pixels)
        found = self._flowed(image, view, predicted, guesses)
        if found.seen.sum() < self.seen.sum() / 2:  # the camera may have jerked
            halted = self._prior(last.pose, last.pose, seconds)
            same = points.projected(halted.mean, self.lens)
            other = self._flowed(image, same, last.pose, points.pixels + last.image.shift(image))
            if other.seen.sum() > found.seen.sum():
                found, view, prior, predicted = other, same, halted, last.pose
        rough = self._fit(found, view, prior.mean, prior, 6)
        start = rough.view if rough else prior.mean
        prior = self._prior(predicted, start.pose, seconds)
        view = points.projected(start, self.lens)
        self._seek(found, image, view, start.pose, everything=not rough)
        if not (fit := self._fit(found, view, start, prior, 3)):
            return None
        self.last = Sighting(frame.stamp_ns, image, fit.view, last.depth)
        velocity = (last.pose.inverse() @ fit.view.pose).vector / seconds
        self._readout.learn(fit, velocity, last.depth)
        support = self._judge(found, fit, seconds)
        self._cut_again(view, start.pose)
        self._refill(frame)
        self._measure_depth()
        return support

    def add(self, new: Points) -> None:
        """Of the points that are seen in one cell, the most trusted stays, and then the oldest."""
        points, now = self.points + new, self.last.stamp_ns
        order = np.lexsort((points.since_ns, -points.trust, -points.seen_ns))
        seen = points.seen_ns[order] == now
        cells = self.last.image.grid.cells(points.pixels[order[seen]])
        kept = np.zeros(len(points), bool)
        kept[order[np.unique(cells, return_index=True)[1]]] = True
        kept |= (points.trust == Trust.LANDMARK) & (points.seen_ns == now)
        room = _MOST_POINTS - int(kept.sum())
        unseen = order[~seen]
        unseen = unseen[points.trust[unseen] >= Trust.CONFIRMED]
        kept[unseen[:room]] = True
        self.points = points[np.flatnonzero(kept)]

    def _flowed(self, image: Pyramid, view: Projection, pose: Pose, guesses: Array) -> Found:
        """The points of the last frame, by optical flow and then by their patches."""
        points, at = self.points, np.flatnonzero(self.seen)
        found = Found.none(len(points))
        if len(at):
            flowed = self.last.image.flow(image, points.pixels[at], guesses[at])
            self._align(found, at, image, points.warps(at, view, pose), flowed, FOLLOWED)
        return found

    def _seek(
        self, found: Found, image: Pyramid, view: Projection, pose: Pose, everything: bool
    ) -> None:
        """The others, where the pose puts them: those just missed, and the rest in turns."""
        missing = view.inside & ~found.seen & (self.points.trust >= Trust.NEW)
        older = np.flatnonzero(missing & ~self.seen)
        if not everything and len(older) > _RETRIES:
            self._turn += _RETRIES
            older = older.take(self._turn + np.arange(_RETRIES), mode="wrap")
        at = np.concatenate([np.flatnonzero(missing & self.seen), older])
        warps = self.points.warps(at, view, pose)
        self._align(found, at, image, warps, view.pixels[at], RECOGNISED)

    def _align(
        self, found: Found, at: Indices, image: Pyramid, warps: Array, guesses: Array, least: float
    ) -> None:
        aligned = patches.align(image.levels[0], self.points.patches[at], warps, guesses)
        size = np.array([self.lens.width, self.lens.height]) - 1 - patches.MARGIN
        inside = ((aligned.pixels >= patches.MARGIN) & (aligned.pixels <= size)).all(1)
        found.seen[at] = inside & (aligned.correlations > least)
        found.pixels[at], found.roots[at] = aligned.pixels, aligned.roots
        found.distinct[at] = aligned.distinct

    def _prior(self, predicted: Pose, likely: Pose, seconds: float) -> Prior:
        """The shutter is that of the motion to the `likely` pose."""
        last, sizes = self.last, np.repeat([self.last.depth, 1], 3)
        velocity = (last.pose.inverse() @ likely).vector / seconds
        shutter, sigmas = self._readout.expected(velocity, last.depth)
        spread = np.minimum(_ACCELERATIONS * seconds**2 / 2, 1) * sizes
        return Prior(Exposure(predicted, shutter), np.concatenate([spread, sigmas]))

    def _fit(
        self, found: Found, view: Projection, start: Exposure, prior: Prior, steps: int
    ) -> Resection | None:
        at = found.seen
        weights = _WEIGHTS[self.points.trust[at]]
        if np.count_nonzero(weights) < MIN_POINTS:
            return None
        seen = view.error_maps(at, found.pixels[at], found.roots[at])
        fit = resect(self.points.rays(at), seen, weights, start, prior, steps)
        agreeing = (fit.squared_errors < OUTLIER * fit.variance) & (weights > 0)
        return fit if agreeing.sum() >= MIN_POINTS and fit.variance < _MOST_VARIANCE else None

    def _judge(self, found: Found, fit: Resection, seconds: float) -> Support:
        points, last = self.points, self.last
        verdict = judge(points, found, fit, last.stamp_ns, last.depth, self.metric)
        # Before it has a scale, two views can fit a wrong motion well.
        triangulate(points, found, fit, verdict.still, narrow=self.has_scale)
        still, moving = verdict.still, verdict.moving
        proven = points.trust[still] >= Trust.CONFIRMED
        pixels = points.pixels
        self.moving.update(pixels[moving], points.flow[moving], pixels[still], proven, seconds)
        used = still & (points.trust >= Trust.NEW)
        counts = used, used & points.known, used & (points.trust == Trust.LANDMARK)
        return Support(fit.covariance[:6, :6], *(int(each.sum()) for each in counts))

    def _cut_again(self, view: Projection, pose: Pose) -> None:
        points, at = self.points, np.flatnonzero(self.seen)
        a, b, c, d = points.warps(at, view, pose).reshape(-1, 4).T
        zooms = a * d - b * c
        at = at[(zooms < _ZOOMS[0]) | (zooms > _ZOOMS[1])]
        if len(at):
            points.patches[at] = patches.cut(self.last.image.levels[0], points.pixels[at])
            points.axes[at] = patch_axes(view.jacobians[at], pose)

    def _refill(self, frame: Frame) -> None:
        last, empty = self.last, np.ones(len(self.last.image.grid), bool)
        empty[last.image.grid.cells(self.points.pixels[self.seen])] = False
        filled = len(empty) - int(empty.sum())
        self._filled = self._filled or filled  # many corners are lost in their first step
        if filled > _REFILL * self._filled and last.stamp_ns - self._refilled_ns < _REFILL_NS:
            return
        new = new_corners(frame, last, self.lens, empty)
        among_movers = self.moving.cells[last.image.grid.cells(new.pixels)] | self.moving.crowded
        new.trust[among_movers] = Trust.SUSPECT
        self.add(new)
        self._filled, self._refilled_ns = 0, last.stamp_ns

    def _measure_depth(self) -> None:
        points = self.points
        still = self.seen & (points.trust >= Trust.NEW) & (points.inverse_depths > 0)
        if (still & points.measured).sum() >= MIN_POINTS and self.metric:
            still &= points.measured
        if still.sum() >= MIN_POINTS:
            inverse = np.sort(points.inverse_distances(self.last.pose)[still])
            self.last = replace(self.last, depth=1 / float(inverse[len(inverse) // 2]))
