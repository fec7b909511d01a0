"""Sequence folders: images listed in rgb.txt, with camera.yaml and perhaps depth.txt."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from mvloma_ros.errors import InputError
from mvloma_ros.frame import Frame
from mvloma_ros.geometry.camera import Camera
from mvloma_ros.io.images import frame_from_file, read_depth
from mvloma_ros.io.pairing import DepthPairing
from mvloma_ros.io.recording import Entry
from mvloma_ros.io.tables import read_stamped_rows, read_text


class SequenceFolder:
    def __init__(self, folder: Path, camera: Camera, depth: bool = False) -> None:
        self._folder, self._camera = folder, camera
        self._images = _read_index(folder / "rgb.txt")
        self._depths = _read_index(folder / "depth.txt") if depth else []
        self._units_per_metre = _read_depth_scale(folder / "depth.txt") if depth else 1.0

    def __len__(self) -> int:
        return len(self._images)

    def __iter__(self) -> Iterator[Entry]:
        pairing: DepthPairing[tuple[int, str], str] = DepthPairing()
        events = [(*row, True) for row in self._images] + [(*row, False) for row in self._depths]
        for count, (stamp_ns, name, is_image) in enumerate(sorted(events), start=1):
            if is_image:
                pairing.add_image(stamp_ns, (stamp_ns, name))
            else:
                pairing.add_depth(stamp_ns, name)
            for image, depth in pairing.ready(flush=count == len(events)):
                yield Entry(*image, partial(self._load, *image, depth))

    def _load(self, stamp_ns: int, name: str, depth_name: str | None) -> Frame:
        depth = read_depth(self._folder / depth_name, self._units_per_metre) if depth_name else None
        return frame_from_file(stamp_ns, self._folder / name, self._camera, name, depth)


def _read_index(path: Path) -> list[tuple[int, str]]:
    listed = []
    for row in read_stamped_rows(path):
        if len(row.fields) < 2:
            raise row.error("expected a time and then an image's path")
        stamp_ns, name = row.stamp_ns(), " ".join(row.fields[1:]).replace("\\", "/")
        if not (path.parent / name).is_file():
            raise row.error(f"there is no file '{name}'")
        listed.append((stamp_ns, name))
    return listed


def _read_depth_scale(path: Path) -> float:
    stated = re.search(r"depth_scale\W+([1-9]\d*(\.\d+)?)", read_text(path))
    if stated is None:
        raise InputError(f"{path} does not give its scale; add a line like `# depth_scale 5000`")
    return float(stated[1])
