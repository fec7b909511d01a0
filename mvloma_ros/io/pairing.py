"""Joining images with their depth images, the same way live and in replay."""

from collections import deque
from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeVar

from mvloma_ros.frame import TIME_JUMP_NS

TOLERANCE_NS = 20_000_000
_BACKLOG = 8
Image = TypeVar("Image")
Depth = TypeVar("Depth")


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

    def __init__(self) -> None:
        self._images: deque[tuple[_Time, Image]] = deque()
        self._depths: deque[tuple[_Time, Depth]] = deque(maxlen=_BACKLOG)
        self._image_time = self._depth_time = _Time(0, -TIME_JUMP_NS)

    @property
    def waiting(self) -> int:
        return len(self._images)

    def add_image(self, stamp_ns: int, image: Image) -> None:
        self._image_time = self._image_time.then(stamp_ns, self._depth_time)
        self._images.append((self._image_time, image))

    def add_depth(self, stamp_ns: int, depth: Depth) -> None:
        self._depth_time = self._depth_time.then(stamp_ns, self._image_time)
        self._depths.append((self._depth_time, depth))

    def ready(self, flush: bool = False) -> Iterator[tuple[Image, Depth | None]]:
        """The images, in order, that need wait no longer. `flush` ends all waiting."""
        while self._images:
            (lap, ns), image = self._images[0]
            settled = self._depth_time >= (lap, ns - TOLERANCE_NS // 2)
            if not (settled or flush or len(self._images) > _BACKLOG):
                return
            self._images.popleft()
            gaps = {abs(time.ns - ns): depth for time, depth in self._depths if time.lap == lap}
            yield image, gaps[min(gaps)] if gaps and min(gaps) <= TOLERANCE_NS else None
