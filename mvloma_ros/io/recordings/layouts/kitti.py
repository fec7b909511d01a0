"""KITTI odometry's sequences/NN, with poses/NN.txt two folders up. The body is camera 0."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.errors import InputError
from mvloma_ros.core.pose import Array, Pose
from mvloma_ros.io.images.decoding import read_image
from mvloma_ros.io.recordings.dataset import DepthFiles, StampedFile
from mvloma_ros.io.recordings.image_folder import list_images
from mvloma_ros.io.tables import Row, read_rows, read_stamped_rows


class Kitti:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.cameras: Sequence[str] = sorted(path.name for path in folder.glob("image_[0-3]"))

    def images(self, camera: str) -> list[StampedFile]:
        """An image's name is its line in times.txt, so a missing one shifts no other."""
        stamps, paths = self._stamps(), list_images(self.folder / camera)
        if not paths:
            raise InputError(f"{self.folder / camera} has no images")
        for path in paths:
            if not (path.stem.isdecimal() and int(path.stem) < len(stamps)):
                raise InputError(f"{path} has no line in times.txt, which has {len(stamps)}")
        return [StampedFile(stamps[int(path.stem)], f"{camera}/{path.name}") for path in paths]

    def calibration(self, camera: str, rectified: bool) -> Camera:
        """The images are rectified. Only they tell their size."""
        (fx, _, cx, _), (_, fy, cy, _), _ = self._projection(camera).tolist()
        height, width = read_image(self.folder / self.images(camera)[0].name).shape
        return Camera(width, height, fx, fy, cx, cy)

    def body_from_sensor(self, sensor: str) -> Pose:
        projection = self._projection(sensor)
        return Pose(np.eye(3), -np.linalg.inv(projection[:, :3]) @ projection[:, 3])

    def depths(self, units_per_metre: float) -> DepthFiles:
        raise InputError(f"{self.folder} is a KITTI folder, which has no depth; drop --depth")

    def world_from_body(self) -> list[tuple[int, Pose]]:
        # The sequence may be a link into another tree, or the path may be `.`.
        places = (p.parent.parent / "poses" / f"{p.name}.txt" for p in self._spellings())
        if (path := next(filter(Path.is_file, places), None)) is None:
            return []
        stamps, matrices = self._stamps(), [_matrix(row, 0) for row in read_rows(path)]
        if len(matrices) != len(stamps):
            raise InputError(f"{path} has {len(matrices)} poses for {len(stamps)} times")
        return [(s, Pose(m[:, :3], m[:, 3])) for s, m in zip(stamps, matrices, strict=True)]

    def _spellings(self) -> tuple[Path, Path]:
        return self.folder.absolute(), self.folder.resolve()

    def _stamps(self) -> list[int]:
        return [row.stamp_ns() for row in read_stamped_rows(self.folder / "times.txt")]

    def _projection(self, camera: str) -> Array:
        path, name = self.folder / "calib.txt", f"P{camera[-1]}"
        row = next((row for row in read_rows(path) if row.fields[0].rstrip(":") == name), None)
        if row is None:
            raise InputError(f"{path} has no line {name}, the projection matrix of {camera}")
        return _matrix(row, 1)


def _matrix(row: Row, start: int) -> Array:
    try:
        return np.asarray_chkfinite(row.fields[start:], np.float64).reshape(3, 4)
    except ValueError:
        raise row.error("expected the 12 numbers of a 3x4 matrix") from None
