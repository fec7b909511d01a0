"""TUM RGB-D, and sequence folders like it: rgb.txt, and perhaps depth.txt and groundtruth.txt."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.errors import InputError
from mvloma_ros.core.pose import Pose
from mvloma_ros.io.calibration.cameras import read_folder_camera
from mvloma_ros.io.recordings.dataset import DepthFiles, StampedFile, read_index
from mvloma_ros.io.recordings.pose_table import read_pose_table
from mvloma_ros.io.tables import read_text

# The data set's own lists state no unit. They have this in their headers.
_TUM_HEADER, _TUM_UNITS = re.compile(r"(?m)^#.*(depth maps|rgbd_dataset_freiburg)"), 5000.0


class Tum:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.cameras: Sequence[str] = ["rgb"]

    def images(self, camera: str) -> list[StampedFile]:
        return read_index(self.folder / f"{camera}.txt", self.folder)

    def calibration(self, camera: str, rectified: bool) -> Camera:
        return read_folder_camera(self.folder, rectified)

    def body_from_sensor(self, sensor: str) -> Pose:
        return Pose.identity()

    def depths(self, units_per_metre: float) -> DepthFiles:
        index = self.folder / "depth.txt"
        return DepthFiles(read_index(index, self.folder), units_per_metre or _depth_scale(index))

    def world_from_body(self) -> list[tuple[int, Pose]]:
        path = self.folder / "groundtruth.txt"
        return read_pose_table(path) if path.exists() else []


def _depth_scale(path: Path) -> float:
    text = read_text(path)
    stated = re.search(r'(?i)depth_scale[ \t:=,;"]*([^\s;"(]*)', text)
    if stated is None and _TUM_HEADER.search(text):
        return _TUM_UNITS
    word = stated[1].rstrip(",.") if stated else ""
    with suppress(ValueError):
        if 0 < float(word) < math.inf:
            return float(word)
    cause = f"gives '{word}' as its scale" if word else "does not give its scale"
    raise InputError(
        f"{path} {cause}; state the values a metre in a line like `# depth_scale 5000`, or with "
        "--depth-scale"
    )
