"""What bags and folders have in common."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

from mvloma_ros.errors import InputError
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


def readable_frames(entries: Iterable[Entry], problems: Counter[str]) -> Iterator[Frame]:
    """A damaged frame is counted and left out. If none is whole, the cause is an error."""
    whole = False
    for entry in entries:
        try:
            frame = entry.load()
        except InputError as error:
            problems[str(error)] += 1
            continue
        whole = True
        yield frame
    if not whole:
        raise InputError(next(iter(problems), "the input has no images"))
