"""What bags, folders and videos have in common."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

from mvloma_ros.core.errors import FrameError, InputError
from mvloma_ros.core.frame import Frame

DEFAULT_FPS = 30.0
_MESSAGES_KEPT = 10


@dataclass(frozen=True)
class Entry:
    """A frame that has not been decoded yet."""

    stamp_ns: int
    name: str
    load: Callable[[], Frame]


class Recording(Protocol):
    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Entry]: ...


def count_problem(problems: Counter[str], error: FrameError) -> None:
    """By its message or, past a few of those, by its cause."""
    fits = str(error) in problems or len(problems) < _MESSAGES_KEPT
    problems[str(error) if fits else f"others dropped as {error.cause.value}"] += 1


def readable_frames(entries: Iterable[Entry], problems: Counter[str]) -> Iterator[Frame]:
    """An unusable frame is left out and counted. If none is usable, the first cause is an error."""
    whole = False
    for entry in entries:
        try:
            frame = entry.load()
        except FrameError as error:
            count_problem(problems, error)
            continue
        whole = True
        yield frame
    if not whole:
        raise InputError(next(iter(problems), "the input has no images"))
