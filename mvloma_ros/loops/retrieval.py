"""Finding the keyframes that look most like a given one."""

from collections.abc import Container
from functools import cache

import numpy as np
from numpy.typing import NDArray

from mvloma_ros.core.map import Map
from mvloma_ros.core.star import Snapshot
from mvloma_ros.mapping.snapshots import similarity

_SKETCH = 256
"""Numbers in the random projection that the whole map is searched by. It keeps a similarity to
within 0.06, at an eighth of the descriptor's size."""
_SHORTLIST = 40
"""How many of the best by that are then compared in full."""


@cache
def _projection(length: int) -> NDArray[np.float32]:
    return np.random.default_rng(0).standard_normal((length, _SKETCH), np.float32)


def _sketch(snapshot: Snapshot) -> NDArray[np.float32]:
    sketch = snapshot.descriptor @ _projection(len(snapshot.descriptor))
    return np.asarray(sketch / max(float(np.linalg.norm(sketch)), 1e-9), np.float32)


class Index:
    def __init__(self, atlas: Map) -> None:
        self._atlas = atlas
        self._numbers: list[int] = []
        self._sketches = np.empty((0, _SKETCH), np.float32)

    def add(self, number: int, snapshot: Snapshot) -> None:
        if len(self._numbers) == len(self._sketches):
            self._make_room()
        self._sketches[len(self._numbers)] = _sketch(snapshot)
        self._numbers.append(number)

    def alike(self, query: Snapshot, excluded: Container[int]) -> list[tuple[float, int]]:
        """Similarities and keyframes, the most similar first."""
        found: dict[int, float] = {}
        for place in np.argsort(-(self._sketches[: len(self._numbers)] @ _sketch(query))):
            number = self._numbers[place]
            if number not in excluded and (snapshot := self._snapshot(number)):
                if snapshot.descriptor_space == query.descriptor_space:
                    found[number] = similarity(query, snapshot)
                if len(found) == _SHORTLIST:
                    break
        return sorted(((score, number) for number, score in found.items()), reverse=True)

    def _snapshot(self, number: int) -> Snapshot | None:
        keyframe = self._atlas.keyframes.get(number)
        return keyframe.snapshot if keyframe else None

    def _make_room(self) -> None:
        """Forget those that can no longer be matched, and leave as much space again."""
        kept = [place for place, number in enumerate(self._numbers) if self._snapshot(number)]
        self._numbers = [self._numbers[place] for place in kept]
        self._sketches = np.pad(self._sketches[kept], ((0, len(kept) + 64), (0, 0)))
