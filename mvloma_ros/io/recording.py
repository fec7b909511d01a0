"""What bags and folders have in common."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

from mvloma_ros.frame import Frame


@dataclass(frozen=True)
class Entry:
    """A frame that has not been decoded yet."""

    stamp_ns: int
    name: str
    load: Callable[[], Frame]


class Recording(Protocol):
    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Entry]: ...
