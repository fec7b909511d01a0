"""An image's coarse look, cell by cell, for asking whether two views agree as a whole.

Keypoints crowd on whatever is sharpest, such as dots, dirt or an overlay. Cells count by area
instead, and a median filter takes small things out of them.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

from mvloma_ros.core.frame import Frame, Grey
from mvloma_ros.core.pose import Array

_DIAGONAL = 200
"""Of the thumbnail. At this size, a rolling shutter or a rough depth misplaces little."""
_CELL = 10
_STEPS = np.mgrid[-2:3, -2:3].reshape(2, -1).T[:, ::-1].astype(np.float32)
"""[25, 2]: a cell's samples, in multiples of their spacing."""
_SPACING = 2
_MIN_TEXTURE = 2.5
"""A cell's standard deviation in grey levels: above noise, and above what is left of dots."""
AGREEMENT = 0.7
"""The correlation at which two cells show the same thing."""
MIN_CELLS = 10
"""Fewer tell nothing of a picture."""


@dataclass(frozen=True)
class Picture:
    thumbnail: NDArray[np.float32]
    shrink: Array
    """[2]: the image's pixels for each of the thumbnail's."""
    cells: Array
    """[N, 2]: the middles of the cells that have texture, in the image's pixels."""
    patches: NDArray[np.float32]
    """[N, 25]: their samples, less their mean, at unit length."""
    shown: Grey | None
    """At the thumbnail's size: 1 where the mask shows the world."""

    @classmethod
    def of(cls, image: Grey, mask: Grey | None = None) -> "Picture":
        full = np.array(image.shape[::-1])
        size = np.maximum(np.rint(full * min(0.5, _DIAGONAL / np.hypot(*full))), 1).astype(int)
        while image.shape[1] >= 4 * size[0]:
            image = np.asarray(cv2.pyrDown(image), np.uint8)
        double = cv2.medianBlur(cv2.resize(image, (2 * size).tolist()), 5)
        thumbnail = cv2.GaussianBlur(cv2.pyrDown(double).astype(np.float32), (0, 0), 1.0)
        shown = None
        if mask is not None:
            small = cv2.resize(mask, size.tolist(), interpolation=cv2.INTER_NEAREST)
            shown = np.asarray(cv2.erode(small, np.ones((_CELL + 1,) * 2)), np.uint8)
        middles = np.mgrid[_CELL // 2 : size[0] - 4 : _CELL, _CELL // 2 : size[1] - 4 : _CELL]
        grid = middles.reshape(2, -1).T
        patches = _sampled(thumbnail, grid[:, None] + _SPACING * _STEPS)
        lengths = np.linalg.norm(patches, axis=1)
        kept = lengths > _MIN_TEXTURE * len(_STEPS) ** 0.5
        if shown is not None:
            kept &= shown[grid[:, 1], grid[:, 0]] > 0
        cells = (grid[kept] + 0.5) * (full / size) - 0.5
        return cls(
            np.asarray(thumbnail, np.float32),
            full / size,
            cells,
            patches[kept] / lengths[kept, None],
            shown,
        )

    @property
    def stencil(self) -> Array:
        """[N, 3, 2] pixels: each cell's middle, and the samples to the right of it and below."""
        return self.cells[:, None] + np.array([[0, 0], [1, 0], [0, 1]]) * _SPACING * self.shrink

    def correlations(
        self, other: "Picture", stencil: Array, cells: NDArray[np.intp] | slice = slice(None)
    ) -> Array:
        """[N] of those `cells`, given where their `stencil` [N, 3, 2] falls in the other image.

        NaN for a cell that is out of its view.
        """
        stencil = ((stencil + 0.5) / other.shrink - 0.5).astype(np.float32)
        middles = stencil[..., 0, :]
        points = middles[..., None, :] + _STEPS @ (stencil[..., 1:, :] - middles[..., None, :])
        last = np.array(other.thumbnail.shape[::-1]) - 1
        inside = ((middles > _SPACING) & (middles < last - _SPACING)).all(-1)
        if other.shown is not None:
            x, y = np.moveaxis(np.where(inside[..., None], middles, 0).astype(int), -1, 0)
            inside &= other.shown[y, x] > 0
        patches = _sampled(other.thumbnail, np.nan_to_num(points).clip(0, last))
        lengths = np.sqrt(np.einsum("...i,...i->...", patches, patches)) + 1e-6
        return np.where(inside, (patches * self.patches[cells]).sum(-1) / lengths, np.nan)


@dataclass(frozen=True)
class Sight:
    """A keyframe's picture, with what it takes to move its cells by a pose."""

    frame: Frame
    picture: Picture
    rays: Array
    """[N, 3, 3] of the picture's stencil."""
    pixel_size: float
    """How many of the image's pixels a working pixel spans."""

    @classmethod
    def of(cls, frame: Frame, picture: Picture, pixel_size: float) -> "Sight":
        return cls(frame, picture, frame.camera.rays(picture.stencil).reshape(-1, 3, 3), pixel_size)


def _sampled(thumbnail: MatLike, points: NDArray[np.number]) -> NDArray[np.float32]:
    """At points [..., 25, 2], less their mean."""
    if not points.size:
        return np.zeros(points.shape[:-1], np.float32)
    places = points.reshape(-1, len(_STEPS), 2).astype(np.float32)
    values = cv2.remap(thumbnail, places, None, cv2.INTER_LINEAR)
    return (values - values.mean(1, keepdims=True)).reshape(points.shape[:-1])
