"""The bound on the memory of the snapshots that keep old keyframes matchable."""

from collections.abc import Collection

from mvloma_ros.core.map import Map
from mvloma_ros.core.star import Snapshot


def similarity(first: Snapshot, second: Snapshot) -> float:
    if first.descriptor_space != second.descriptor_space:
        return -1.0
    return float(first.descriptor @ second.descriptor)


class SnapshotBudget:
    """At the bound, the snapshot that leaves the least gap goes, so the map thins out evenly."""

    def __init__(self, atlas: Map, limit_bytes: int) -> None:
        self._atlas, self.limit_bytes, self.bytes = atlas, limit_bytes, 0
        self._sizes: dict[int, int] = {}
        self._before: dict[int, int] = {}
        self._after: dict[int, int] = {}
        self._bridges: dict[int, float] = {}
        """How alike the snapshots on either side of each one are."""

    def __len__(self) -> int:
        return len(self._sizes)

    def add(self, number: int, snapshot: Snapshot) -> None:
        last = next(reversed(self._sizes), None)
        self._sizes[number], self.bytes = snapshot.nbytes, self.bytes + snapshot.nbytes
        self._join(last, number)

    def remove(self, number: int) -> None:
        self.bytes -= self._sizes.pop(number, 0)
        self._bridges.pop(number, None)
        before, after = self._before.pop(number, None), self._after.pop(number, None)
        self._after.pop(before, None)  # type: ignore[arg-type]
        self._before.pop(after, None)  # type: ignore[arg-type]
        self._join(before, after)

    def enforce(self, in_use: Collection[int]) -> None:
        while self.bytes > self.limit_bytes:
            spare = (number for number in self._bridges if number not in in_use)
            if (number := max(spare, key=self._bridges.__getitem__, default=None)) is None:
                return
            self.remove(number)
            self._atlas.update(number, snapshot=None)

    def _join(self, first: int | None, second: int | None) -> None:
        if first is None or second is None:
            return
        self._after[first], self._before[second] = second, first
        for middle in first, second:
            if middle in self._before and middle in self._after:
                ends = self._before[middle], self._after[middle]
                a, b = (self._atlas.keyframes[end].snapshot for end in ends)
                self._bridges[middle] = similarity(a, b) if a and b else -1.0
