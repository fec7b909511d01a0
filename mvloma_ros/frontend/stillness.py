"""Matches that stay put while others move: is that the world, or something on the camera?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mvloma_ros.core.limits import MAX_KEYPOINTS
from mvloma_ros.core.matches import Matches
from mvloma_ros.core.pose import Array, Mask
from mvloma_ros.frontend.picture import AGREEMENT, MIN_CELLS, Sight
from mvloma_ros.geometry.depth_noise import inverse_depth_sigma

_STAYS_PUT = 1.5
"""In working pixels: the error of a match."""
_CHANCE = 0.05
"""The share of matches that can stay put in any motion, at infinity or where the gaze rests."""
_MIN_POINTS = 30
"""In each of two groups. The depths of fewer say little about which lies in front."""
# A background is this much farther than what passes it, and this share of its depths is unchanged.
_BEHIND, _SAME_DEPTH = 1.2, 0.8


@dataclass(frozen=True)
class Stillness:
    flow: Array
    """[M] pixels."""
    stationary: Mask
    """None is, if they are no more than chance gives."""
    unchanged: float
    """The share of the picture's cells. Without stationary matches it is not looked at, and 0."""
    background: bool
    """Whether depth shows them to be the world, behind something that moves."""
    usable: Mask
    """The matches that can tell the camera's motion."""


def stillness_of(
    center: Sight, neighbors: Sequence[Sight], matches: Sequence[Matches]
) -> list[Stillness]:
    """A keypoint that stays put on any edge, while most of the picture moves, is on the camera.

    But where an edge shows a still background, it is the keypoints that move which mislead.
    """
    edges = list(map(partial(_of_edge, center), neighbors, matches))
    parked = any(edge.background for edge in edges)
    misleading = np.zeros(MAX_KEYPOINTS, bool)
    for found, edge in zip(matches, edges, strict=True):
        if edge.background:
            misleading[found.center_indices[~edge.stationary]] = True
        elif edge.unchanged < 0.5 and not parked:
            misleading[found.center_indices[edge.stationary]] = True
    return [
        edge if edge.background else replace(edge, usable=~misleading[found.center_indices])
        for found, edge in zip(matches, edges, strict=True)
    ]


def _of_edge(center: Sight, neighbor: Sight, matches: Matches) -> Stillness:
    flow = np.linalg.norm(matches.neighbor_pixels - matches.center_pixels, axis=1).astype(float)
    stationary, picture = flow < _STAYS_PUT * neighbor.pixel_size, center.picture
    if stationary.sum() <= _CHANCE * len(matches) or len(picture.cells) < MIN_CELLS:
        return Stillness(flow, np.zeros_like(stationary), 0.0, False, stationary)
    unchanged = np.mean(picture.correlations(neighbor.picture, picture.stencil) > AGREEMENT)
    background = _is_background(center, neighbor, matches, flow, stationary)
    return Stillness(flow, stationary, float(unchanged), background, stationary)


def _is_background(
    center: Sight, neighbor: Sight, matches: Matches, flow: Array, stationary: Mask
) -> bool:
    """The robot's body is in front of the scene, and the depth behind an overlay changes."""
    ours = center.frame.inverse_depths_at(matches.center_pixels)
    theirs = neighbor.frame.inverse_depths_at(matches.neighbor_pixels)
    still, moving = (np.isfinite(ours + theirs) & which for which in (stationary, ~stationary))
    if min(still.sum(), moving.sum()) < _MIN_POINTS:
        return False
    far, near = np.median(ours[still]), np.median(ours[moving])
    same = np.abs(ours - theirs)[still] < 2 * inverse_depth_sigma(ours[still])
    # Had the camera travelled instead, the background would have moved this far.
    parallax = np.median(flow[moving]) * far / near
    travel_would_show = parallax > 3 * _STAYS_PUT * neighbor.pixel_size
    return bool(near > _BEHIND * far and same.mean() > _SAME_DEPTH and travel_would_show)
