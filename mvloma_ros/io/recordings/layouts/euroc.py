"""EuRoC MAV's mav0/: a folder for each sensor, with data.csv and sensor.yaml."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.errors import InputError
from mvloma_ros.core.pose import Pose
from mvloma_ros.io.calibration.cameras import read_folder_camera
from mvloma_ros.io.recordings.dataset import DepthFiles, StampedFile, read_index
from mvloma_ros.io.recordings.pose_table import read_pose_table
from mvloma_ros.io.tables import read_yaml

_TRUTH = "state_groundtruth_estimate0"


class Euroc:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.cameras: Sequence[str] = sorted(p.parent.name for p in folder.glob("cam*/data.csv"))

    def images(self, camera: str) -> list[StampedFile]:
        index = self.folder / camera / "data.csv"
        return read_index(index, self.folder, f"{camera}/data/", unit_ns=1)

    def calibration(self, camera: str, rectified: bool) -> Camera:
        return read_folder_camera(self.folder / camera, rectified, "sensor.yaml")

    def body_from_sensor(self, sensor: str) -> Pose:
        path = self.folder / sensor / "sensor.yaml"
        content = read_yaml(path)
        try:
            matrix = np.array(content["T_BS"]["data"], np.float64).reshape(4, 4)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} needs T_BS, the sensor's pose, as 16 numbers") from error
        return Pose(matrix[:3, :3], matrix[:3, 3])

    def depths(self, units_per_metre: float) -> DepthFiles:
        raise InputError(f"{self.folder} is a EuRoC folder, which has no depth; drop --depth")

    def world_from_body(self) -> list[tuple[int, Pose]]:
        path = self.folder / _TRUTH / "data.csv"
        poses = read_pose_table(path, unit_ns=1) if path.exists() else []
        if not (self.folder / _TRUTH / "sensor.yaml").exists():
            return poses
        sensor_from_body = self.body_from_sensor(_TRUTH).inverse()
        return [(stamp_ns, pose @ sensor_from_body) for stamp_ns, pose in poses]
