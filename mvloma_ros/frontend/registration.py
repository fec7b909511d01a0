"""Whether a stream's depth images line up with its pictures.

Depths triangulated without the sensor are too rough to hold it to a fixed tolerance. But a depth
image taken from another lens fits them clearly better once it is shifted or zoomed, and in the same
way for every star; a registered one does not.
"""

from collections import deque
from itertools import product

import numpy as np
from numpy.typing import NDArray

from mvloma_ros.core.estimate import Scale, Status
from mvloma_ros.core.frame import Frame
from mvloma_ros.core.pose import Array
from mvloma_ros.geometry.star import StarGeometry

# Zoom, and shifts in image widths, as between the lenses of a depth camera. The first is none.
_TRIED = np.array(
    [*product((1, 0.65, 0.8, 0.9, 1.1, 1.25, 1.5), (0, -0.03, 0.03, -0.08, 0.08), (0, -0.04, 0.04))]
)
_POINTS = range(100, 300)
_OUTLIER = 0.1
"""The relative error at which a point's cost reaches its cap of 1."""
# By chance, a shift lowers the mean cost by up to the first plus the second over the number of
# stars. This bounds what three registered sequences of two sensors show.
_CHANCE, _CHANCE_IN_ONE_STAR = 0.045, 0.18
_STARS = 12
_INTERVAL = 4
"""Once that many stars are known, one in so many is checked: it doubles the poses' time."""
# With registered depth, the matches pull some 5% of a star's points that far from the sensor.
_OVERRULED_SHARE = 0.2


class RegistrationCheck:
    def __init__(self) -> None:
        self.failed = False
        self._gains: deque[Array] = deque(maxlen=_STARS)
        self._skipped = 0

    def is_due(self) -> bool:
        """Ask once for each star."""
        self._skipped = (self._skipped + 1) % _INTERVAL
        return self.failed or len(self._gains) < _STARS or not self._skipped

    def add(self, frame: Frame, keypoints: NDArray[np.float32], monocular: StarGeometry) -> None:
        """`monocular` was estimated without the depth image."""
        known = np.flatnonzero(monocular.inverse_depths > 0)
        verdicts = {(estimate.status, estimate.scale) for estimate in monocular.estimates}
        if len(known) < _POINTS.start or (Status.OK, Scale.STAR) not in verdicts:
            return
        known, camera = known[:: len(known) // _POINTS.stop + 1], frame.camera
        middle, zooms, shifts = (camera.cx, camera.cy), _TRIED[:, None, :1], _TRIED[:, None, 1:]
        pixels = (keypoints[known] - middle) * zooms + middle + shifts * camera.width
        costs = _costs(frame.inverse_depths_at(pixels) / monocular.inverse_depths[known])
        gains = costs[0] - costs
        self._gains.append(np.array([np.nansum(gains, 1), np.isfinite(gains).sum(1)]))
        gain, points = sum(self._gains, np.zeros((2, len(_TRIED))))
        compared = points > max(points[0] / 3, _POINTS.start / 2)
        best = (gain[compared] / points[compared]).max(initial=0)
        chance = _CHANCE + _CHANCE_IN_ONE_STAR / len(self._gains)
        # A flat scene hides the fault, so it takes more to clear a stream than to keep it clear.
        self.failed = bool(best > (chance / 2 if self.failed else chance))


def is_overruled(sensed: Array, adjusted: Array) -> bool:
    """Whether the matches of a metric star have rejected much of its depth image, whatever for."""
    ratios = adjusted / sensed
    ratios = ratios[np.isfinite(ratios)]
    return (
        len(ratios) >= _POINTS.start
        and float(np.mean(abs(ratios - 1) > _OUTLIER)) > _OVERRULED_SHARE
    )


def _costs(ratios: Array) -> Array:
    """Of sensed to triangulated inverse depths [H, N], once each row has its own scale."""
    counts = np.isfinite(ratios).sum(1, keepdims=True)
    medians = np.take_along_axis(np.sort(ratios), counts // 2, 1)  # NaN sorts last
    return np.minimum(np.abs(medians / ratios - 1) / _OUTLIER, 1)
