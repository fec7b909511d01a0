"""Real sequences with ground truth, as the benchmarks read them."""

import argparse
from pathlib import Path

import cv2
import numpy as np

from mvloma_ros.core.pose import Pose
from mvloma_ros.io.calibration.cameras import read_camera
from mvloma_ros.io.recordings.dataset import DatasetRecording
from mvloma_ros.io.recordings.layouts.tum import Tum
from mvloma_ros.io.recordings.stars_file import read_stars
from mvloma_ros.io.recordings.trajectory import read_trajectory


def benchmark_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds the sequence folders")
    parser.add_argument("--models", nargs="+", default=["mvloma-s", "mvloma-xs"])
    return parser


class RealSequence:
    def __init__(self, folder: Path, star_list: str = "stars.txt") -> None:
        self._star_list = folder / star_list
        self.folder, self.camera = folder, read_camera(folder / "camera.yaml")
        self._recording = DatasetRecording(Tum(folder), self.camera)
        self.entries, self._truth = list(self._recording), read_trajectory(folder)

    def stars(self) -> list[list[int]]:
        return read_stars(self._star_list, self._recording)

    def rgb(self, index: int) -> np.ndarray:
        bgr = cv2.imread(str(self.folder / self.entries[index].name))
        return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)

    def neighbor_from_center(self, center: int, neighbor: int) -> Pose | None:
        stamps = (self.entries[index].stamp_ns for index in (center, neighbor))
        return self._truth.neighbor_from_center(*stamps)
