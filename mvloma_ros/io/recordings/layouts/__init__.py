"""The folder layouts that are read as their data sets publish them."""

from pathlib import Path

from mvloma_ros.io.recordings.dataset import Dataset
from mvloma_ros.io.recordings.layouts.euroc import Euroc
from mvloma_ros.io.recordings.layouts.kitti import Kitti
from mvloma_ros.io.recordings.layouts.tum import Tum


def find_dataset(path: Path) -> Dataset | None:
    if (path / "rgb.txt").is_file():
        return Tum(path)
    if (path / "times.txt").is_file() and any(path.glob("image_[0-3]")):
        return Kitti(path)
    return next((Euroc(p) for p in (path / "mav0", path) if any(p.glob("cam*/data.csv"))), None)
