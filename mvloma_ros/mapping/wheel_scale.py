"""Giving one camera's map its metres, by how far the wheels have carried it between keyframes."""

from collections import deque

import numpy as np

from mvloma_ros.core.pose import Pose
from mvloma_ros.core.star import Key
from mvloma_ros.mapping.corrections import make_metric
from mvloma_ros.mapping.mapper import Mapper

_STEPS_KEPT = 1000
_MIN_STEPS, _MIN_METRES = 3, 0.3
"""Enough for a median, and for a way that is long against the wheels' resolution."""
_AGAIN = 1.5
"""The scale is fitted again each time that the way has grown by this factor."""


class WheelScale:
    def __init__(self, mapper: Mapper) -> None:
        self._mapper = mapper
        self._steps: deque[tuple[Key, Key, float]] = deque(maxlen=_STEPS_KEPT)
        self._last: tuple[Key, int, Pose] | None = None
        self._fitted: dict[int, float] = {}
        """For each submap that has its scale from here, the way that gave it."""

    def add(self, key: Key, wheels: tuple[int, Pose] | None) -> None:
        """`wheels` numbers the wheel odometry's frame, and gives the keyframe's camera in it."""
        last, self._last = self._last, (key, *wheels) if wheels else None
        if not (last and wheels and last[1] == wheels[0]):
            return
        self._steps.append((last[0], key, last[2].distance_to(wheels[1])))
        mapper, submap = self._mapper, self._mapper.newest.submap
        if submap in mapper.loaded or (
            submap in mapper.atlas.metric and submap not in self._fitted
        ):
            return
        steps = [step for step in self._steps if self._is_in(submap, *step[:2])]
        way = sum(metres for *_, metres in steps)
        if len(steps) >= _MIN_STEPS and way >= max(
            _MIN_METRES, _AGAIN * self._fitted.get(submap, 0)
        ):
            make_metric(mapper.atlas, submap, self._metres(steps))
            self._fitted[submap] = way
            mapper.bent()

    def _is_in(self, submap: int, *keys: Key) -> bool:
        atlas = self._mapper.atlas
        return all(atlas.numbers.get(key) in atlas.submaps[submap] for key in keys)

    def _metres(self, steps: list[tuple[Key, Key, float]]) -> float:
        """A unit's: the median ratio, in which long steps count for more, since wheels slip."""
        pose = self._mapper.atlas.pose
        metres = np.array([step[2] for step in steps])
        ratios = metres / [max(pose(a)[2].distance_to(pose(b)[2]), 1e-9) for a, b, _ in steps]
        order = np.argsort(ratios)
        return float(ratios[order[np.searchsorted(np.cumsum(metres[order]), metres.sum() / 2)]])
