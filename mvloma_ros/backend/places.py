"""Keyframes that can be recognised and matched again, within a bound on memory."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from mvloma_ros.published import Key, Snapshot


def size_of(snapshot: Snapshot) -> int:
    keyframe = snapshot.keyframe
    arrays = snapshot.jpeg, snapshot.descriptor, keyframe.keypoints, keyframe.inverse_depths
    return sum(array.nbytes for array in arrays)


def similarity(first: Snapshot, second: Snapshot) -> float:
    if first.descriptor_space != second.descriptor_space:
        return -1.0
    return float(first.descriptor @ second.descriptor)


class Places:
    """At the bound, the snapshot most like the one before it goes, so the map thins out evenly."""

    def __init__(self, limit_bytes: int, snapshots: Iterable[Snapshot] = ()) -> None:
        self.snapshots: dict[Key, Snapshot] = {}
        self.bytes, self._limit = 0, limit_bytes
        self._redundancy: dict[Key, float] = {}
        for snapshot in snapshots:
            self._keep(snapshot)

    def add(self, snapshot: Snapshot) -> list[Key]:
        """Returns the keyframes that made room for it."""
        self._keep(snapshot)
        dropped = []
        while self.bytes > self._limit and len(self.snapshots) > 2:
            keys = list(self.snapshots)
            at = 1 + int(np.argmax([self._redundancy[key] for key in keys[1:-1]]))
            before, key, after = keys[at - 1 : at + 2]
            self.bytes -= size_of(self.snapshots.pop(key))
            del self._redundancy[key]
            self._redundancy[after] = similarity(self.snapshots[before], self.snapshots[after])
            dropped.append(key)
        return dropped

    def _keep(self, snapshot: Snapshot) -> None:
        last, key = next(reversed(self.snapshots.values()), snapshot), snapshot.keyframe.key
        self.snapshots[key], self._redundancy[key] = snapshot, similarity(last, snapshot)
        self.bytes += size_of(snapshot)

    def redescribe(self, space: str, describe: Callable[[Snapshot], Snapshot]) -> None:
        """Bring the descriptors that another model made into this `space`."""
        for key, old in self.snapshots.items():
            if old.descriptor_space != space:
                self.snapshots[key] = describe(old)
                self.bytes += size_of(self.snapshots[key]) - size_of(old)

    def alike(self, query: Snapshot, least: float) -> Iterator[Key]:
        """Those at least that similar, the most similar first."""
        scores = ((similarity(query, other), key) for key, other in self.snapshots.items())
        return (key for _, key in sorted((s for s in scores if s[0] >= least), reverse=True))
