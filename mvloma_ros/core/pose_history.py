"""The recent poses that another sensor has reported, at any time in between."""

from bisect import bisect_left
from collections import deque

from mvloma_ros.core.frame import TIME_JUMP_NS
from mvloma_ros.core.pose import Pose

_KEPT = 2000
"""Ten seconds at 200 Hz, which is as long as tf2 remembers."""
_AHEAD_NS = 150_000_000
"""How far past the newest pose it extrapolates: a slow sensor's period, and its delay."""
_LONGEST_GAP_NS = 500_000_000
"""Across a longer one the sensor was down, and may have started again from zero."""
_FASTEST = 40.0
"""In metres a second. A faster step is a reset of the sensor's frame."""


class PoseHistory:
    """One thread adds, and any may ask."""

    def __init__(self) -> None:
        self._samples: deque[tuple[int, Pose]] = deque(maxlen=_KEPT)
        self.restarts = 0
        """Poses compare only while this stays the same."""

    @property
    def newest_ns(self) -> int | None:
        return self._samples[-1][0] if self._samples else None

    def add(self, stamp_ns: int, pose: Pose) -> None:
        if self._samples:
            last_ns, last = self._samples[-1]
            gap = stamp_ns - last_ns
            if -TIME_JUMP_NS < gap <= 0:
                return
            if not 0 < gap <= _LONGEST_GAP_NS or pose.distance_to(last) > _FASTEST * gap / 1e9:
                self._samples, self.restarts = deque(maxlen=_KEPT), self.restarts + 1
        self._samples.append((stamp_ns, pose))

    def at(self, stamp_ns: int) -> Pose | None:
        samples = self._samples.copy()
        if not (samples and samples[0][0] <= stamp_ns <= samples[-1][0] + _AHEAD_NS):
            return None
        if len(samples) == 1:
            return samples[0][1]
        after = bisect_left(samples, stamp_ns, 1, len(samples) - 1, key=lambda sample: sample[0])
        (start_ns, start), (end_ns, end) = samples[after - 1], samples[after]
        return start.towards(end, (stamp_ns - start_ns) / (end_ns - start_ns))
