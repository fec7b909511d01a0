"""Which parts of the view show things that move in the world."""

import cv2
import numpy as np

from mvloma_ros.core.frame import Grey
from mvloma_ros.core.pose import Array, Mask
from mvloma_ros.tracking.pyramid import Grid

_MEMORY_SECONDS = 0.15
"""Over which votes fade: long enough to span a poor frame, and too short to leave a trail."""
_MIN_COMPANY, _COMPANY, _SAME_FLOW = 3, 2.5, 0.2
"""A thing shows by so many points, within so many cells, whose steps differ by less than that
share. Points that move on their own are wrong matches, or corners between two depths."""
_MIN_VOTES = 0.5
"""In nine cells."""
_CROWDED = 0.5
"""Of the cells. A walker passing close by covers less, and a lorry more."""
_MIXED = 0.4
"""The share of still points that lie among moving ones. At a thing's outline there are fewer."""
_MIN_SHARE = 0.25
"""Of moving points. Fewer, strewn among the rest, are only wrong matches."""


class MotionMask:
    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._votes = np.zeros((grid.rows, grid.columns, 2), np.float32)
        self.cells: Mask = np.zeros(len(grid), bool)
        """Those that hold something that moves, or have only such neighbours."""
        self._proven = self.cells
        self.mixed = False
        """Whether moving and still points lie among each other. Nothing solid does that, but a
        pattern on the lens does, and it may be the still points that mislead."""

    def update(
        self, movers: Array, flow: Array, others: Array, proven: Mask, seconds: float
    ) -> None:
        """Given the pixels of the points that move, their last steps, and the still ones, of
        which some have been still for long."""
        places, steps = movers @ (1, 1j), flow @ (1, 1j)
        near = np.abs(places - places[:, None]) < _COMPANY * max(self._grid.cell)
        alike = np.abs(steps - steps[:, None]) < 1 + _SAME_FLOW * np.abs(steps)
        together = (near & alike).sum(1) >= _MIN_COMPANY
        moving, still = self._grid.cells(movers[together]), self._grid.cells(others)
        counts = [np.bincount(cells, minlength=len(self.cells)) for cells in (moving, still)]
        self._proven = (np.bincount(still[proven], minlength=len(self.cells)) > 0) & (
            counts[0] == 0
        )
        fresh = np.stack(counts, axis=1).reshape(self._votes.shape).astype(np.float32)
        self._votes = np.maximum(
            fresh, self._votes * np.exp(-min(seconds / _MEMORY_SECONDS, 1), dtype="f4")
        )
        votes = cv2.boxFilter(self._votes, -1, (3, 3), normalize=False).reshape(-1, 2)
        enough = votes[:, 0] > _MIN_VOTES
        self.cells = enough & (votes[:, 0] > votes[:, 1] / 2)
        many = len(moving) > _MIN_SHARE * (len(moving) + len(still))
        self.mixed = bool(many and len(still) and self.cells[still].mean() > _MIXED)

    @property
    def crowded(self) -> bool:
        """Whether things move in so much of the view that anything new is likely one of them."""
        return not self.mixed and bool(self.cells.mean() > _CROWDED)

    def image(self) -> Grey | None:
        """With a margin of one cell, since a thing ends beyond its outermost point, but without
        the cells in which a point has long stood still."""
        if self.mixed or not self.cells.any():
            return None
        shape = self._votes.shape[:2]
        wider = cv2.dilate(self.cells.reshape(shape).astype(np.uint8), np.ones((3, 3)))
        return np.asarray(wider & ~self._proven.reshape(shape), np.uint8)

    def masks(self, pixels: Array) -> Mask:
        """Which of them the matcher would not use."""
        image, cells = self.image(), self._grid.cells(pixels)
        return np.zeros(len(cells), bool) if image is None else image.ravel()[cells] > 0

    def covers(self, pixels: Array) -> Mask:
        cells = self._grid.cells(pixels)
        return (self.cells & ~self._proven)[cells] & (not self.mixed)
