"""Joining images with their depth images, the same way live and in replay."""

from collections import deque
from collections.abc import Iterator
from typing import Generic, TypeVar

TOLERANCE_NS = 20_000_000
_BACKLOG = 8
Image = TypeVar("Image")
Depth = TypeVar("Depth")


class DepthPairing(Generic[Image, Depth]):
    """Either stream may lag. An image whose depth never comes goes on without it."""

    def __init__(self) -> None:
        self._images: deque[tuple[int, Image]] = deque()
        self._depths: deque[tuple[int, Depth]] = deque(maxlen=_BACKLOG)

    def add_image(self, stamp_ns: int, image: Image) -> None:
        self._images.append((stamp_ns, image))

    def add_depth(self, stamp_ns: int, depth: Depth) -> None:
        self._depths.append((stamp_ns, depth))

    def ready(self, flush: bool = False) -> Iterator[tuple[Image, Depth | None]]:
        """The images, in order, that need wait no longer. `flush` ends all waiting."""
        while self._images:
            stamp_ns, image = self._images[0]
            nearest = min(self._depths, key=lambda depth: abs(depth[0] - stamp_ns), default=None)
            settled = bool(self._depths) and self._depths[-1][0] >= stamp_ns - TOLERANCE_NS // 2
            if not (settled or flush or len(self._images) > _BACKLOG):
                return
            self._images.popleft()
            yield (
                image,
                nearest[1] if nearest and abs(nearest[0] - stamp_ns) <= TOLERANCE_NS else None,
            )
