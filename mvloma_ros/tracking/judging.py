"""What a frame has shown of each point: its pixel, its depth, and whether it stands still."""

from dataclasses import dataclass

import numpy as np

from mvloma_ros.core.pose import Array, Mask
from mvloma_ros.geometry.resection import Resection
from mvloma_ros.tracking.points import Points, Trust

OUTLIER = 16.0
"""In sigmas squared."""
_MOVING = 64.0
"""In sigmas squared. An outlier nearer than this more likely has a wrong depth."""
_CORRELATED = 4.0
"""Points share errors, so a pose's variance is this many times what they make of it."""
_NEAREST = 50.0
"""Nothing still is this many times nearer than the scene."""
_PROBATION_NS = np.array([np.inf, 9e7, 3e8, np.inf, np.inf])
"""By `Trust`: how long a point must agree to rise by one. A walker leaves the outlier bound within
the first time, and something that creeps within the second."""
_MOVING_NS = 500_000_000
"""Then a moving point makes room for a new one, which shows whether it has stopped."""


@dataclass(frozen=True)
class Found:
    """Where each point is in a new frame, if it is `seen`. The other fields are `Alignment`'s."""

    seen: Mask
    pixels: Array
    roots: Array
    distinct: Mask

    @classmethod
    def none(cls, count: int) -> "Found":
        seen, distinct = np.zeros((2, count), bool)
        return cls(seen, np.empty((count, 2)), np.empty((count, 2, 2)), distinct)


@dataclass(frozen=True)
class Verdict:
    """Masks of all the points."""

    still: Mask
    moving: Mask


def judge(
    points: Points, found: Found, fit: Resection, stamp_ns: int, depth: float, sensed: bool
) -> Verdict:
    """It changes the `points`. `depth` is the scene's, and `sensed` says if there is a sensor."""
    at = np.flatnonzero(found.seen)
    errors, leverages = fit.squared_errors / fit.variance, fit.leverages / fit.variance
    trust, followed = points.trust[at], points.seen_ns[at] == points.seen_ns.max()
    # Without a sensor's word for its depth, a point moves only if no depth explains it.
    gaps = fit.triangulated - fit.triangulated.clip(0, _NEAREST / depth)
    unexplained = (fit.epipolar_errors + fit.depth_information * gaps**2) / fit.variance
    unexplained = np.where(points.measured[at] & sensed, errors, unexplained)
    # Where no trusted point holds the pose, its own error is the likelier cause.
    strays = unexplained > _MOVING * (1 + _CORRELATED * leverages)
    agrees, sure = errors < OUTLIER * (1 + leverages), followed & found.distinct[at]
    moves = sure & (strays | (trust == Trust.MOVING))
    # One that has yet to prove itself is followed until it does, one way or the other.
    kept = agrees | moves | (sure & (trust <= Trust.NEW))

    proven = agrees & (stamp_ns - points.since_ns[at] > _PROBATION_NS[trust])
    points.trust[at] = np.where(moves, Trust.MOVING, trust + proven)
    points.since_ns[at[points.trust[at] != trust]] = stamp_ns
    points.flow[at] = (found.pixels[at] - points.pixels[at]) * followed[:, None]
    points.pixels[at], points.seen_ns[at[kept]] = found.pixels[at], stamp_ns
    points.seen_ns[(points.trust == Trust.MOVING) & (stamp_ns - points.since_ns > _MOVING_NS)] = 0
    still, moving = np.zeros((2, len(points)), bool)
    still[at], moving[at] = agrees & ~moves, moves
    return Verdict(still, moving)


def triangulate(points: Points, found: Found, fit: Resection, among: Mask, narrow: bool) -> None:
    """Views share their errors, so a depth is only as sure as its widest baseline makes it."""
    own = among & ~points.measured
    points.inverse_depths[own] = fit.inverse_depths[own[found.seen]]
    if narrow:
        sigmas = (fit.depth_information[own[found.seen]] / fit.variance + 1e-12) ** -0.5
        points.sigmas[own] = np.minimum(points.sigmas[own], _CORRELATED**0.5 * sigmas)
