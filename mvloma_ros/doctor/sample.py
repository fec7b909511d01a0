"""As much of a stream of frames as the checks need, in bounded memory."""

from itertools import pairwise

import numpy as np

from mvloma_ros.geometry.pose import Array
from mvloma_ros.io.recording import Entry

_KEPT = 16


class Sample:
    """Every stamp, and a few evenly spread entries, which are not yet decoded."""

    def __init__(self) -> None:
        self.stamps_ns: list[int] = []
        self.entries: list[Entry] = []
        self._stride = 1

    def add(self, entry: Entry) -> None:
        if len(self.stamps_ns) % self._stride == 0:
            self.entries.append(entry)
        if len(self.entries) > _KEPT:
            self.entries, self._stride = self.entries[::2], 2 * self._stride
        self.stamps_ns.append(entry.stamp_ns)

    @property
    def steps(self) -> Array:
        """Seconds from each stamp to the next."""
        return np.array([(later - earlier) / 1e9 for earlier, later in pairwise(self.stamps_ns)])

    @property
    def skipped_share(self) -> float:
        """Of the frames that a steady camera would have made."""
        steps = self.steps[self.steps > 0]
        if not len(steps):
            return 0.0
        periods = np.maximum(np.round(steps / np.median(steps)), 1)
        return float(1 - len(steps) / periods.sum())
