"""Joining images with their depth images, the same way live and in replay."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Generic, NamedTuple, TypeVar

from mvloma_ros.core.frame import TIME_JUMP_NS

# A depth image belongs to the image that it is nearest to, so it may be off by half the time
# between images. Jitter is allowed for at any rate; a slow camera's scene still moves on.
_JITTER_NS, _STALE_NS = 20_000_000, 100_000_000
_BACKLOG = 8
Image = TypeVar("Image")
Depth = TypeVar("Depth")


@dataclass(frozen=True)
class Pair(Generic[Image, Depth]):
    image: Image
    depth: Depth | None = None
    problem: str = ""
    """Why there is no depth, if it was wanted."""


class _Time(NamedTuple):
    """Keeps its order when the clock jumps back, since each jump starts a lap."""

    lap: int
    ns: int

    def then(self, ns: int, other: "_Time") -> "_Time":
        """A stream's next time. Near the `other` stream's, it catches up on laps it missed."""
        lap = self.lap + (self.ns - ns >= TIME_JUMP_NS)
        return _Time(max(lap, other.lap) if abs(other.ns - ns) < TIME_JUMP_NS else lap, ns)


class DepthPairing(Generic[Image, Depth]):
    """Either stream may lag. An image whose depth never comes goes on without it."""

    def __init__(self, wanted: bool = True) -> None:
        self._wanted = wanted
        self._images: deque[tuple[_Time, Image]] = deque()
        self._depths: deque[tuple[_Time, Depth]] = deque(maxlen=_BACKLOG)
        self._image_stamps: deque[int] = deque(maxlen=_BACKLOG)
        self._image_time = self._depth_time = _Time(0, -TIME_JUMP_NS)

    @property
    def waiting(self) -> int:
        return len(self._images)

    def add_image(self, stamp_ns: int, image: Image) -> None:
        self._image_time = self._image_time.then(stamp_ns, self._depth_time)
        self._images.append((self._image_time, image))
        self._image_stamps.append(stamp_ns)

    def add_depth(self, stamp_ns: int, depth: Depth) -> None:
        self._depth_time = self._depth_time.then(stamp_ns, self._image_time)
        self._depths.append((self._depth_time, depth))

    def ready(self, flush: bool = False) -> Iterator[Pair[Image, Depth]]:
        """The images, in order, that need wait no longer. `flush` ends all waiting."""
        while self._images:
            (lap, ns), image = self._images[0]
            gaps = {time.ns - ns: depth for time, depth in self._depths if time.lap == lap}
            gap = min(gaps, key=abs, default=None)
            half_period = _half_period(self._image_stamps)
            tolerance = min(max(half_period, _JITTER_NS), _STALE_NS)
            fits = gap is not None and abs(gap) <= tolerance
            lead = _half_period([time.ns for time, _ in self._depths]) or _JITTER_NS // 2
            # No later depth image can be nearer, and the camera's rate is known if it matters.
            settled = self._depth_time >= (lap, ns - min(lead, tolerance)) and (fits or half_period)
            if self._wanted and not (settled or flush or len(self._images) > _BACKLOG):
                return
            self._images.popleft()
            if gap is not None and fits:
                yield Pair(image, gaps[gap])
            else:
                yield Pair(image, None, _problem(gap, tolerance) if self._wanted else "")


def _half_period(stamps_ns: Sequence[int]) -> int:
    """By the shortest step, since lost messages lengthen the others. Zero if there is none."""
    return min((b - a for a, b in pairwise(stamps_ns) if b > a), default=0) // 2


def _problem(gap_ns: int | None, tolerance_ns: int) -> str:
    if gap_ns is None:
        return "no depth image has come; check the depth topic, or go without depth"
    return (
        f"the nearest depth image is stamped {abs(gap_ns) / 1e9:.3g} s "
        f"{'after' if gap_ns > 0 else 'before'} the image, and {tolerance_ns / 1e9:.2g} s is the "
        "most that fits; make the driver synchronise the two streams, on one clock"
    )
