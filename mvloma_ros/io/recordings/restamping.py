"""Times for a camera whose driver leaves its stamps at zero, or never moves them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

# A driver may repeat its first stamp once or twice while its clock starts.
_STUCK_AFTER = 3


@dataclass(frozen=True)
class Arrival:
    message: Any
    is_image: bool
    """Or else depth."""
    stamp_ns: int
    received_ns: int
    """When it reached the node, or the bag."""
    restamped: bool = False


class Restamper:
    """Such a message gets its time of arrival, moved onto the camera's clock if that ever ran."""

    def __init__(self) -> None:
        self._first_ns: int | None = None
        self._repeats = self._offset_ns = 0
        self._running = self._restamping = False
        self._held: list[Arrival] = []

    @property
    def waiting(self) -> int:
        return sum(arrival.is_image for arrival in self._held)

    def add(self, arrival: Arrival) -> Iterator[Arrival]:
        """A first stamp of zero may be a simulator's start, so it waits for the second."""
        starting = self._first_ns is None and not arrival.stamp_ns
        if starting and not (arrival.is_image and self.waiting):
            self._held = [a for a in self._held if a.is_image or arrival.is_image] + [arrival]
        elif self.waiting and not arrival.is_image:
            yield arrival
        else:
            yield from self.flush(clock_runs=bool(arrival.stamp_ns))
            yield self._timed(arrival)

    def flush(self, clock_runs: bool = False) -> Iterator[Arrival]:
        held, self._held = self._held, []
        yield from held if clock_runs else map(self._timed, held)

    def _timed(self, arrival: Arrival) -> Arrival:
        stamp_ns = arrival.stamp_ns
        if arrival.is_image:
            if self._first_ns is None:
                self._first_ns = stamp_ns
            self._running |= stamp_ns != self._first_ns
            self._repeats += 1
            self._restamping = not (stamp_ns and (self._running or self._repeats <= _STUCK_AFTER))
            if stamp_ns and (self._running or self._repeats == 1):
                self._offset_ns = stamp_ns - arrival.received_ns
        if stamp_ns and not self._restamping:
            return arrival
        return replace(arrival, stamp_ns=arrival.received_ns + self._offset_ns, restamped=True)
