"""Points that stay put may be on the lens. Only an unchanged picture shows a standstill."""

import cv2
import numpy as np
from numpy.typing import NDArray

from mvloma_ros.core.pose import Mask
from mvloma_ros.tracking.segment import Segment
from mvloma_ros.tracking.sighting import Sighting

_INTERVAL_NS = 200_000_000
"""Long enough for a slow robot to change the picture."""
_AT_REST = 0.002
"""In scene depths and radians together: about a pixel."""
_NOISE, _SHAKE = 2.5, 0.15
"""A cell has changed if it differs by more grey levels than a dark camera's noise does at quarter
size, and by a larger share of its contrast than a pixel's shake gives."""
_MOST = 0.5
"""Of the cells with still points. Shadows and screens change fewer."""


class Standstill:
    def __init__(self) -> None:
        self.contradicted = False
        self._reference: Sighting | None = None

    def update(self, segment: Segment) -> None:
        """After each tracked frame."""
        then, now = self._reference, segment.last
        if then and 0 < now.stamp_ns - then.stamp_ns < _INTERVAL_NS:
            return
        self._reference, self.contradicted = now, False
        if then is None or then.stamp_ns < segment.start_ns or then.stamp_ns >= now.stamp_ns:
            return
        shift, rotation = np.linalg.norm(
            (then.pose.inverse() @ now.pose).vector.reshape(2, 3), axis=1
        )
        if shift / now.depth + rotation < _AT_REST:
            cells = now.image.grid.cells(segment.still.pixels)
            cells = cells[~segment.moving.cells[cells]]
            self.contradicted = bool(_changed(then, now)[cells].sum() > _MOST * len(cells))


def _changed(then: Sighting, now: Sighting) -> Mask:
    """For each cell, whatever the exposure."""
    before, after, grid = _detail(then), _detail(now), now.image.grid
    before *= (np.abs(after).mean() + 1e-6) / (np.abs(before).mean() + 1e-6)
    excess = np.abs(after - before) - _SHAKE * np.abs(after)
    cells = cv2.resize(excess, (grid.columns, grid.rows), interpolation=cv2.INTER_AREA)
    return np.asarray(cells > _NOISE).ravel()


def _detail(sighting: Sighting) -> NDArray[np.float32]:
    small = sighting.image.levels[2].astype(np.float32)
    return np.asarray(small - cv2.blur(small, (15, 15)), np.float32)
