"""From a star's matches to observations: which keypoints are landmarks that the map already has.

A match says where the centre's keypoint lies in the neighbour, a pixel or so from the neighbour's
own keypoint. If that keypoint observes a landmark, the centre inherits it, at a pixel that is
shifted by the same offset. Other keypoints become new landmarks, which the centre hosts.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvloma_ros.core.map import OBSERVATION, Map, MapKeyframe, Rows, joined, through_lens
from mvloma_ros.core.star import Edge, Keyframe

_OBSERVATIONS = 300
"""The most that a star gives its centre. More cost time, and gain no accuracy."""
_MAX_ROWS = 1500
"""The most that later stars bring a keyframe to, so that revisits do not grow it for ever."""
_CELLS = 8
"""Along each side of the image. Landmarks are taken from each cell in turn."""
_SIGMA_FLOOR = 2e-4
"""As a share of the diagonal: what calibration and shutter add to the sharpest match."""
_MAX_OFFSET = 3e-3
"""As a share of the diagonal. A landmark further from the match may lie on another surface."""
_OFFSET_ERROR = 0.15
"""The share of an offset that is lost in carrying it from one view to the other."""
_MAX_INHERITED = 6.0
"""In the match's sigmas. Each step from the host adds error, until a new landmark is better."""


@dataclass(frozen=True)
class _Matches:
    """The inliers of one or more edges. Pixels are complex numbers, x + iy."""

    neighbor: NDArray[np.int64]
    keypoint: NDArray[np.int64]
    their_keypoint: NDArray[np.int64]
    their_pixel: NDArray[np.complex64]
    sigma: NDArray[np.float32]
    warp: NDArray[np.complex64]
    """The rotation and zoom that take a small offset from the centre to the neighbour."""
    share: NDArray[np.float64]
    """One over the edge's inliers."""
    landmark: NDArray[np.int64]
    """The one that the centre could inherit through this match, or -1."""
    host: NDArray[np.int32]
    offset: NDArray[np.complex64]
    """From the centre's keypoint to that landmark."""
    variance: NDArray[np.float32]
    """Of that offset."""


def associate(atlas: Map, number: int, center: Keyframe, edges: Mapping[int, Edge]) -> None:
    """Give keyframe `number`, and the neighbours whose numbers key `edges`, their observations."""
    keyframe, count = atlas.keyframes[number], len(center.keypoints)
    parts = [_matches(other, atlas.keyframes[other], edge) for other, edge in edges.items()]
    found = _Matches(*(np.concatenate([vars(p)[f.name] for p in parts]) for f in fields(_Matches)))
    rows = np.zeros(count, OBSERVATION)
    rows["landmark"], rows["host"], rows["keypoint"] = -1, number, np.arange(count)
    rows["pixel"], rows["sensed"] = center.keypoints, center.sensed
    _inherit(rows, found, keyframe.observations)

    chosen = _choose(center, found, rows["landmark"] >= 0)
    new = chosen[rows["landmark"][chosen] < 0]
    rows["landmark"][new] = atlas.new_landmarks(len(new))
    rows[chosen] = through_lens(rows[chosen], atlas.lens(keyframe))
    taken = np.zeros(count, bool)
    taken[chosen] = np.isfinite(rows["ray"][chosen, 2])
    added = {
        other: _seen_in(atlas, other, found, taken[found.keypoint], rows, center) for other in edges
    }
    rows["inverse_depth"][new] = _triangulated(atlas, keyframe, rows[new], added)
    added[number] = rows[taken & ~np.isin(rows["landmark"], keyframe.observations["landmark"])]
    for other, more in added.items():
        merged = joined([atlas.keyframes[other].observations, more])
        atlas.update(other, observations=merged.take(np.argsort(merged["landmark"], kind="stable")))


def _complex(pixels: NDArray[Any]) -> NDArray[np.complex64]:
    return np.ascontiguousarray(pixels, np.float32).view(np.complex64)[:, 0]


def _pixels(values: NDArray[Any]) -> NDArray[np.float32]:
    return np.column_stack([values.real, values.imag]).astype(np.float32)


def _matches(number: int, neighbor: MapKeyframe, edge: Edge) -> _Matches:
    matches, inliers = edge.matches, np.flatnonzero(edge.estimate.inliers)
    ours, theirs = (_complex(x[inliers]) for x in (matches.center_pixels, matches.neighbor_pixels))
    centred, count = ours - ours.mean(), len(inliers)
    warp = np.vdot(centred, theirs - theirs.mean()) / np.vdot(centred, centred)
    diagonal = float(np.hypot(neighbor.camera.width, neighbor.camera.height))
    sigma = np.hypot(matches.sigma[inliers], np.float32(_SIGMA_FLOOR * diagonal))
    keypoints = matches.neighbor_indices[inliers]

    nothing = np.zeros(1, OBSERVATION)
    nothing["landmark"] = nothing["keypoint"] = -1
    rows = joined([neighbor.observations, nothing])
    by_keypoint = np.full(max(keypoints.max(), rows["keypoint"].max()) + 2, -1)
    best_last = np.argsort(-rows["sigma"], kind="stable")
    by_keypoint[rows["keypoint"][best_last]] = best_last
    rows = rows.take(by_keypoint[keypoints])
    offset = _complex(rows["pixel"]) - theirs
    variance = sigma**2 + rows["sigma"] ** 2 + np.abs(_OFFSET_ERROR * offset) ** 2
    fits = (np.abs(offset) < _MAX_OFFSET * diagonal) & (variance < (_MAX_INHERITED * sigma) ** 2)
    return _Matches(
        np.full(count, number),
        matches.center_indices[inliers],
        keypoints,
        theirs,
        sigma,
        np.full(count, warp),
        np.full(count, 1 / count),
        np.where(fits, rows["landmark"], -1),
        rows["host"],
        offset / warp,
        variance / abs(warp) ** 2,
    )


def _inherit(rows: Rows, found: _Matches, own: Rows) -> None:
    """Each keypoint takes the oldest landmark on offer, unless it has one of its `own`."""
    offers = np.flatnonzero((found.landmark >= 0) & ~np.isin(found.landmark, own["landmark"]))
    offers = offers[np.lexsort((found.variance[offers], found.landmark[offers]))]
    for one_each in found.keypoint, found.landmark:
        offers = offers[np.sort(np.unique(one_each[offers], return_index=True)[1])]
    heirs = found.keypoint[offers]
    rows["landmark"][heirs], rows["host"][heirs] = found.landmark[offers], found.host[offers]
    rows["sigma"][heirs] = np.sqrt(found.variance[offers])
    # Every neighbour that sees the landmark has a say in where it lies.
    weights = (found.landmark == rows["landmark"][found.keypoint]) / found.variance
    total, *sums = (
        np.bincount(found.keypoint, weights * values, len(rows))[heirs]
        for values in (1, found.offset.real, found.offset.imag)
    )
    rows["pixel"][heirs] += (np.array(sums) / total).T
    own = own[own["keypoint"] >= 0][::-1]
    rows[own["keypoint"]] = own


def _choose(center: Keyframe, found: _Matches, mapped: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Keypoints from all over the image. Mapped ones count for more, as do those of a thin edge."""
    worth = np.bincount(found.keypoint, found.share, len(mapped)) * (1 + mapped)
    matched = np.flatnonzero(worth)
    size = center.camera.width, center.camera.height
    cells = (center.keypoints[matched] * _CELLS // size).astype(int) @ (1, _CELLS + 1)
    order = np.lexsort((-worth[matched], cells))
    ranks = np.arange(len(order)) - np.searchsorted(cells[order], cells[order])
    matched = matched[order]
    return np.sort(matched[np.lexsort((-worth[matched], ranks))[:_OBSERVATIONS]])


def _seen_in(
    atlas: Map, number: int, found: _Matches, taken: NDArray[np.bool_], ours: Rows, center: Keyframe
) -> Rows:
    """That neighbour's observations of the centre's landmarks, of those that it lacks."""
    neighbor, at = atlas.keyframes[number], np.flatnonzero(taken & (found.neighbor == number))
    known = np.isin(ours["landmark"][found.keypoint[at]], neighbor.observations["landmark"])
    at = at[~known][: max(0, _MAX_ROWS - len(neighbor.observations))]
    rows, warp = ours.take(found.keypoint[at]), found.warp[at]
    offset = _complex(rows["pixel"] - center.keypoints[found.keypoint[at]])
    rows["pixel"] = _pixels(found.their_pixel[at] + warp * offset)
    rows["sigma"] = np.hypot(found.sigma[at], np.abs(warp) * rows["sigma"])
    rows["keypoint"], rows["sensed"] = found.their_keypoint[at], np.nan
    if neighbor.snapshot:
        rows["sensed"] = neighbor.snapshot.keyframe.sensed[rows["keypoint"]]
    rows = through_lens(rows, atlas.lens(neighbor))
    return rows[np.isfinite(rows["ray"][:, 2])]


def _triangulated(atlas: Map, host: MapKeyframe, new: Rows, seen: Mapping[int, Rows]) -> Rows:
    """The inverse depths of `new` landmarks. Without parallax they get the scene's typical one."""
    if not len(new):
        return new["inverse_depth"]
    information, pull = np.full(len(new), host.depth**2), np.full(len(new), host.depth)
    for number, rows in seen.items():
        rows = rows[rows["landmark"] >= new["landmark"][0]]
        at, whiten = rows["landmark"] - new["landmark"][0], rows["jacobian"]
        pose = atlas.keyframes[number].world_from_camera.inverse() @ host.world_from_camera
        gap = np.einsum("mij,mj->mi", whiten, new["ray"][at] @ pose.rotation.T)
        slope = whiten @ pose.translation
        information[at] += (slope**2).sum(1) / rows["sigma"] ** 2
        pull[at] -= (gap * slope).sum(1) / rows["sigma"] ** 2
    sensed = new["sensed"] * new["ray"][:, 2] if host.submap in atlas.metric else np.nan
    return np.where(sensed > 0, sensed, (pull / information).clip(min=0))
