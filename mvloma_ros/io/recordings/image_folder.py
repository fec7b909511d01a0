"""A folder of images without a list of them."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import partial
from pathlib import Path

from mvloma_ros.core.camera import Camera
from mvloma_ros.io.images.compression import SUFFIXES
from mvloma_ros.io.recordings.decoder import FrameDecoder
from mvloma_ros.io.recordings.recording import DEFAULT_FPS, Entry

# From 2001 to 2038.
_UNIX_NS = range(10**18, 2**31 * 10**9)


def list_images(folder: Path) -> list[Path]:
    """In natural order: 2.png comes before 10.png."""

    def natural(path: Path) -> list[int | str]:
        parts = re.split(r"(\d+)", path.name.lower())
        return [int(part) if part.isdecimal() else part for part in parts]

    visible = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    return sorted((p for p in visible if p.suffix.lower() in SUFFIXES and p.is_file()), key=natural)


class ImageFolder:
    """Stamps count from zero at `fps`. Without it, names that are times give them."""

    def __init__(self, images: Sequence[Path], camera: Camera, fps: float | None = None) -> None:
        stamps = [stamp for path in images if (stamp := _time_in(path.stem)) is not None]
        if fps or len(set(stamps)) < len(images):
            stamps = [round(place * 1e9 / (fps or DEFAULT_FPS)) for place in range(len(images))]
        self._images, self._camera = sorted(zip(stamps, images, strict=True)), camera

    def __len__(self) -> int:
        return len(self._images)

    def __iter__(self) -> Iterator[Entry]:
        decoder = FrameDecoder()
        for stamp_ns, path in self._images:
            load = partial(decoder.from_file, stamp_ns, path, self._camera, path.name)
            yield Entry(stamp_ns, path.name, load)


def _time_in(stem: str) -> int | None:
    """A name's only number, if it is Unix time in s, ms, us or ns, or seconds to three places."""
    found = re.fullmatch(r"\D*(\d+(?:\.(\d+))?)\D*", stem)
    if not found:
        return None
    readings = [int(Decimal(found[1]) * unit_ns) for unit_ns in (10**9, 10**6, 10**3, 1)]
    if len(found[2] or "") >= 3 and readings[0] < _UNIX_NS.stop:
        return readings[0]
    return next((stamp_ns for stamp_ns in readings if stamp_ns in _UNIX_NS), None)
