"""Keyframes that can be recognised and matched again, within a bound on memory."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from mvloma_ros.core.published import Key, Snapshot


def size_of(snapshot: Snapshot) -> int:
    keyframe = snapshot.keyframe
    arrays = snapshot.jpeg, snapshot.descriptor, keyframe.keypoints, keyframe.inverse_depths
    return sum(array.nbytes for array in arrays)


def similarity(first: Snapshot, second: Snapshot) -> float:
    if first.descriptor_space != second.descriptor_space:
        return -1.0
    return float(first.descriptor @ second.descriptor)


class Places:
    """At the bound, the snapshot that leaves the least gap goes, so the map thins out evenly."""

    def __init__(self, limit_bytes: int, snapshots: Iterable[Snapshot] = ()) -> None:
        self.snapshots = {snapshot.keyframe.key: snapshot for snapshot in snapshots}
        self.bytes, self._limit = sum(map(size_of, self.snapshots.values())), limit_bytes
        self._bridges: dict[tuple[Key, Key], float] = {}

    def add(self, snapshot: Snapshot) -> list[Key]:
        """Returns the keyframes that made room for it."""
        self.snapshots[snapshot.keyframe.key] = snapshot
        self.bytes += size_of(snapshot)
        dropped = []
        while self.bytes > self._limit and len(self.snapshots) > 2:
            keys, known = list(self.snapshots), self._bridges
            self._bridges = {
                pair: known.get(pair) or similarity(*(self.snapshots[key] for key in pair))
                for pair in zip(keys, keys[2:], strict=False)
            }
            dropped.append(keys[1 + int(np.argmax(list(self._bridges.values())))])
            self.bytes -= size_of(self.snapshots.pop(dropped[-1]))
        return dropped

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
