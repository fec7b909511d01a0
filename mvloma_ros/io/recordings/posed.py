"""Scenes whose images have pose and depth: sequence folders and COLMAP's dense workspaces."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.errors import InputError
from mvloma_ros.core.frame import Frame
from mvloma_ros.core.pose import Pose
from mvloma_ros.io.recordings.dataset import DatasetRecording
from mvloma_ros.io.recordings.decoder import FrameDecoder
from mvloma_ros.io.recordings.layouts.tum import Tum
from mvloma_ros.io.recordings.trajectory import read_trajectory


@dataclass(frozen=True)
class PosedEntry:
    camera: Camera
    world_from_camera: Pose
    load: Callable[[], Frame]


def read_posed_scenes(root: Path) -> list[list[PosedEntry]]:
    """Every scene in `root` or below it."""
    scenes = []
    for name, children, files in os.walk(root.expanduser(), followlinks=True):
        children.sort()
        if "rgb.txt" in files or {"sparse", "stereo"} <= set(children):
            scenes.append((_read_sequence if "rgb.txt" in files else _read_colmap)(Path(name)))
            if len(scenes[-1]) < 2:
                raise InputError(f"{name} has fewer than two images with both pose and depth")
            children.clear()
    if not scenes:
        raise InputError(
            f"{root} holds no sequence folder (rgb.txt) and no COLMAP workspace (images, sparse "
            "and stereo)"
        )
    return scenes


def _read_sequence(folder: Path) -> list[PosedEntry]:
    recording = DatasetRecording(Tum(folder), depth=True)
    truth = read_trajectory(folder / "groundtruth.txt")
    return [
        PosedEntry(recording.camera, pose, entry.load)
        for entry in recording
        if (pose := truth.world_from_camera(entry.stamp_ns))
    ]


def _read_colmap(folder: Path) -> list[PosedEntry]:
    try:
        import pycolmap
    except ImportError as error:
        raise InputError(f"reading {folder} needs pycolmap: pip install pycolmap") from error
    try:
        model = pycolmap.Reconstruction(folder / "sparse")
    except (ValueError, IndexError) as error:
        raise InputError(f"{folder / 'sparse'} is not a whole COLMAP model") from error
    entries = []
    for image in sorted(model.images.values(), key=lambda image: image.name):
        depth = folder / "stereo" / "depth_maps" / f"{image.name}.geometric.bin"
        if not (image.has_pose and depth.is_file()):
            continue
        lens = model.cameras[image.camera_id]
        if not lens.is_undistorted():
            raise InputError(f"{folder} has distorted cameras; run `colmap image_undistorter`")
        # COLMAP puts the first pixel's centre at (0.5, 0.5).
        (fx, _, cx), (_, fy, cy), _ = lens.calibration_matrix().tolist()
        camera = Camera(lens.width, lens.height, fx, fy, cx - 0.5, cy - 0.5)
        matrix = image.cam_from_world().matrix()
        load = partial(_load_colmap, folder / "images" / image.name, depth, camera)
        entries.append(PosedEntry(camera, Pose(matrix[:, :3], matrix[:, 3]).inverse(), load))
    return entries


def _load_colmap(image: Path, depth: Path, camera: Camera) -> Frame:
    try:
        width, height, _, data = depth.read_bytes().split(b"&", 3)
        metres = np.frombuffer(data, np.float32).reshape(int(height), int(width))
    except ValueError as error:
        raise InputError(f"{depth} is not a whole COLMAP depth map") from error
    return FrameDecoder().from_file(0, image, camera, str(image), metres)
