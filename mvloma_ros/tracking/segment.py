"""Visual odometry over one unbroken stretch of frames. Its poses never jump."""

from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.frame import Frame
from mvloma_ros.core.pose import Array, Mask, Pose
from mvloma_ros.geometry.depth_noise import inverse_depth_sigma
from mvloma_ros.geometry.resection import Exposure, Prior, Projection, Resection, resect
from mvloma_ros.tracking import patches
from mvloma_ros.tracking.motion_mask import MotionMask
from mvloma_ros.tracking.points import Points, Trust, patch_axes
from mvloma_ros.tracking.pyramid import Pyramid
from mvloma_ros.tracking.readout import Readout

MIN_POINTS = 10
"""Fewer can agree on a pose by chance."""
OUTLIER = 16.0
"""In sigmas squared."""
FOLLOWED, RECOGNISED = 0.75, 0.88
"""The correlation of a patch that optical flow has led to, and of one that had only a guess."""
_WEIGHTS = np.array([0, 0, 0.3, 1, 2])
"""By `Trust`. Only those of 1 and more say what an outlier is."""
_MOVING = 64.0
"""In sigmas squared. An outlier nearer than this more likely has a wrong depth."""
_CORRELATED = 4.0
"""Points share errors, so a pose's variance is this many times what they make of it."""
_NEAREST = 50.0
"""Nothing still is this many times nearer than the scene."""
_MOST_VARIANCE = 40.0
"""With errors typically six times their sigma, the points agree on nothing."""
_PROBATION_NS = np.array([np.inf, 9e7, 3e8, np.inf, np.inf])
"""By `Trust`: how long a point must agree to rise by one. A walker leaves the outlier bound within
the first time, and something that creeps within the second."""
_MOVING_NS = 500_000_000
"""Then a moving point makes room for a new one, which shows whether it has stopped."""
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
_CROSS = np.array([[0, 0], [3, 0], [-3, 0], [0, 3], [0, -3]])


@dataclass(frozen=True)
class Sighting:
    """A frame that has been tracked."""

    stamp_ns: int
    image: Pyramid
    view: Exposure
    depth: float
    """The typical distance of its scene."""

    @property
    def pose(self) -> Pose:
        return self.view.pose


@dataclass(frozen=True)
class Support:
    """What a pose rests on."""

    covariance: Array
    """[6, 6] of a shift and a rotation on the camera's axes."""
    points: int
    with_depth: int
    landmarks: int


@dataclass
class _Found:
    """Where each of a segment's points is in a new frame, if it is `seen`."""

    seen: Mask
    pixels: Array
    roots: Array
    distinct: Mask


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
        prior, view = (
            self._prior(predicted, start.pose, seconds),
            points.projected(start, self.lens),
        )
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
        firsts = np.unique(
            self.last.image.grid.cells(points.pixels[order[seen]]), return_index=True
        )
        kept = np.zeros(len(points), bool)
        kept[order[firsts[1]]] = True
        kept |= (points.trust == Trust.LANDMARK) & (points.seen_ns == now)
        room = _MOST_POINTS - int(kept.sum())
        unseen = order[~seen]
        unseen = unseen[points.trust[unseen] >= Trust.CONFIRMED]
        kept[unseen[:room]] = True
        self.points = points[np.flatnonzero(kept)]

    def _flowed(self, image: Pyramid, view: Projection, pose: Pose, guesses: Array) -> _Found:
        """The points of the last frame, by optical flow and then by their patches."""
        points, at = self.points, np.flatnonzero(self.seen)
        found = _Found(
            np.zeros(len(points), bool),
            view.pixels.copy(),
            np.empty((len(points), 2, 2)),
            np.zeros(len(points), bool),
        )
        if len(at):
            flowed = self.last.image.flow(image, points.pixels[at], guesses[at])
            self._align(found, at, image, points.warps(at, view, pose), flowed, FOLLOWED)
        return found

    def _seek(
        self, found: _Found, image: Pyramid, view: Projection, pose: Pose, everything: bool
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
        self, found: _Found, at: Array, image: Pyramid, warps: Array, guesses: Array, least: float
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
        self, found: _Found, view: Projection, start: Exposure, prior: Prior, steps: int
    ) -> Resection | None:
        at = found.seen
        weights = _WEIGHTS[self.points.trust[at]]
        if np.count_nonzero(weights) < MIN_POINTS:
            return None
        seen = view.error_maps(at, found.pixels[at], found.roots[at])
        fit = resect(self.points.rays(at), seen, weights, start, prior, steps)
        agreeing = (fit.squared_errors < OUTLIER * fit.variance) & (weights > 0)
        return fit if agreeing.sum() >= MIN_POINTS and fit.variance < _MOST_VARIANCE else None

    def _judge(self, found: _Found, fit: Resection, seconds: float) -> Support:
        """Take on what the frame has shown of each point: its pixel, its depth and its trust."""
        points, now, at = self.points, self.last.stamp_ns, np.flatnonzero(found.seen)
        errors, trust = fit.squared_errors / fit.variance, points.trust[at]
        followed = points.seen_ns[at] == points.seen_ns.max()
        # Without a sensor's word for its depth, a point moves only if no depth explains it.
        gaps = fit.triangulated - fit.triangulated.clip(0, _NEAREST / self.last.depth)
        unexplained = (fit.epipolar_errors + fit.depth_information * gaps**2) / fit.variance
        unexplained = np.where(points.measured[at] & self.metric, errors, unexplained)
        # Where no trusted point holds the pose, its own error is the likelier cause.
        unexplained /= 1 + _CORRELATED * fit.leverages / fit.variance
        agrees = errors < OUTLIER * (1 + fit.leverages / fit.variance)
        moves = followed & found.distinct[at] & ((unexplained > _MOVING) | (trust == Trust.MOVING))
        # One that has yet to prove itself is followed until it does, one way or the other.
        kept = agrees | moves | (followed & found.distinct[at] & (trust <= Trust.NEW))
        proven = agrees & (now - points.since_ns[at] > _PROBATION_NS[trust])
        changed = np.where(moves, Trust.MOVING, trust + proven)
        points.trust[at], points.since_ns[at[changed != trust]] = changed, now
        points.flow[at] = (found.pixels[at] - points.pixels[at]) * followed[:, None]
        points.pixels[at], points.seen_ns[at[kept]] = found.pixels[at], now
        stale = (points.trust == Trust.MOVING) & (now - points.since_ns > _MOVING_NS)
        points.seen_ns[stale] = 0

        # Views share their errors, so a depth is only as sure as its widest baseline makes it.
        own = agrees & ~points.measured[at]
        sigmas = (fit.depth_information[own] / fit.variance + 1e-12) ** -0.5
        points.inverse_depths[at[own]] = fit.inverse_depths[own]
        if self.has_scale:  # before that, two views can fit a wrong motion well
            points.sigmas[at[own]] = np.minimum(points.sigmas[at[own]], 2 * sigmas)

        used, pixels = agrees & (changed >= Trust.NEW), points.pixels[at]
        still = agrees & ~moves
        trusted = changed[still] >= Trust.CONFIRMED
        self.moving.update(pixels[moves], points.flow[at[moves]], pixels[still], trusted, seconds)
        landmarks = int((changed[used] == Trust.LANDMARK).sum())
        with_depth = int(points.known[at[used]].sum())
        return Support(fit.covariance[:6, :6], int(used.sum()), with_depth, landmarks)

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
        pixels = last.image.corners(empty, patches.MARGIN + 2)
        new = Points.hosted(last.image.levels[0], pixels, self.lens, last.view, last.stamp_ns)
        lengths = np.linalg.norm(new.directions, axis=1)
        new.inverse_depths = new.sigmas = lengths / last.depth
        if self.metric:
            around = frame.inverse_depths_at(last.image.shrink * (pixels[:, None] + _CROSS))
            # A corner at the edge of a thing belongs to the thing, and not to what lies behind.
            near, far = np.fmax.reduce(around, 1), np.fmin.reduce(around, 1)
            sigmas = inverse_depth_sigma(near)
            sensed = np.where((near - far < 4 * sigmas) & (around[:, 0] > 0), around[:, 0], near)
            along = new.directions @ last.pose.rotation[:, 2]
            new.measured = (sensed > 0) & (along > 0)
            new.inverse_depths = np.where(new.measured, sensed * along, new.inverse_depths)
            new.sigmas = np.where(new.measured, (sigmas + (near - far) / 4) * along, new.sigmas)
        among_movers = self.moving.cells[last.image.grid.cells(pixels)] | self.moving.crowded
        new.trust[among_movers] = Trust.SUSPECT
        self.add(new[np.isfinite(lengths)])
        self._filled, self._refilled_ns = 0, last.stamp_ns

    def _measure_depth(self) -> None:
        points = self.points
        still = self.seen & (points.trust >= Trust.NEW) & (points.inverse_depths > 0)
        if (still & points.measured).sum() >= MIN_POINTS and self.metric:
            still &= points.measured
        if still.sum() >= MIN_POINTS:
            inverse = np.sort(points.inverse_distances(self.last.pose)[still])
            self.last = replace(self.last, depth=1 / float(inverse[len(inverse) // 2]))
