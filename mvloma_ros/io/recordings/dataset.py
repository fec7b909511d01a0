"""A folder of sensors' files, whatever its layout, and one of its cameras as a recording."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.frame import Frame
from mvloma_ros.core.pose import Pose
from mvloma_ros.io.images.decoding import read_depth
from mvloma_ros.io.recordings.decoder import FrameDecoder
from mvloma_ros.io.recordings.pairing import DepthPairing, Pair
from mvloma_ros.io.recordings.recording import Entry
from mvloma_ros.io.tables import read_stamped_rows


class StampedFile(NamedTuple):
    stamp_ns: int
    name: str
    """Its path within the data set's folder."""


@dataclass(frozen=True)
class DepthFiles:
    files: Sequence[StampedFile]
    units_per_metre: float


class Dataset(Protocol):
    """Sensors are named as the layout names them, and placed in one body frame, which the ground
    truth tracks. Each method reads only its own files, so an unused sensor cannot matter."""

    folder: Path
    cameras: Sequence[str]
    """The first is the one that a monocular run uses."""

    def images(self, camera: str) -> list[StampedFile]: ...

    def calibration(self, camera: str, rectified: bool) -> Camera: ...

    def body_from_sensor(self, sensor: str) -> Pose: ...

    def depths(self, units_per_metre: float) -> DepthFiles:
        """Of the first camera. With zero for the unit, the data set's own applies."""

    def world_from_body(self) -> list[tuple[int, Pose]]:
        """The ground truth; empty if there is none."""


def read_index(path: Path, root: Path, prefix: str = "", unit_ns: int = 0) -> list[StampedFile]:
    """Lines of a time and a path, which with `prefix` leads from `root` to a file."""
    listed = []
    for row in read_stamped_rows(path):
        if len(row.fields) < 2:
            raise row.error("expected a time and then an image's path")
        name = prefix + " ".join(row.fields[1:]).replace("\\", "/")
        listed.append(StampedFile(row.stamp_ns(unit_ns=unit_ns), name))
        if not (root / name).is_file():
            raise row.error(f"there is no file '{name}'")
    return listed


class DatasetRecording:
    """The first camera of a data set. A given `camera` replaces its calibration."""

    def __init__(
        self,
        dataset: Dataset,
        camera: Camera | None = None,
        depth: bool = False,
        depth_scale: float = 0.0,
        rectified: bool = False,
    ) -> None:
        self._folder, self._images = dataset.folder, dataset.images(dataset.cameras[0])
        self.camera = camera or dataset.calibration(dataset.cameras[0], rectified)
        self._depths = dataset.depths(depth_scale) if depth else None

    def __len__(self) -> int:
        return len(self._images)

    def __iter__(self) -> Iterator[Entry]:
        pairing: DepthPairing[StampedFile, StampedFile] = DepthPairing(self._depths is not None)
        events = [(file, True) for file in self._images]
        events += [(file, False) for file in (self._depths.files if self._depths else ())]
        decoder = FrameDecoder()
        for count, (file, is_image) in enumerate(sorted(events), start=1):
            (pairing.add_image if is_image else pairing.add_depth)(file.stamp_ns, file)
            for pair in pairing.ready(flush=count == len(events)):
                yield Entry(*pair.image, partial(self._load, decoder, pair))

    def _load(self, decoder: FrameDecoder, pair: Pair[StampedFile, StampedFile]) -> Frame:
        (stamp_ns, name), depth = pair.image, None
        if pair.depth and self._depths:
            depth = read_depth(self._folder / pair.depth.name, self._depths.units_per_metre)
        frame = decoder.from_file(stamp_ns, self._folder / name, self.camera, name, depth)
        return replace(frame, missing_depth=pair.problem)
