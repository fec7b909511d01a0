"""A map in other tools' formats: TUM trajectories and a COLMAP model."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.errors import InputError
from mvloma_ros.core.files import replacing
from mvloma_ros.core.map import Map
from mvloma_ros.core.pose import Array, Pose

_MAX_ERROR = 4.0
"""In pixels. An observation that the final poses put further off is left out."""


def trajectory_files(folder: Path) -> list[Path]:
    """Those that an earlier export left there."""
    numbered = [path for path in folder.glob("trajectory.*.txt") if path.suffixes[0][1:].isdigit()]
    return [folder / "trajectory.txt", *numbered]


def write_trajectories(folder: Path, trajectories: Iterable[list[tuple[int, Pose]]]) -> None:
    """The first is trajectory.txt, the next trajectory.2.txt. Each has a frame of its own."""
    stale = set(trajectory_files(folder))
    for number, poses in enumerate([*trajectories] or [[]], start=1):
        path = folder / ("trajectory.txt" if number == 1 else f"trajectory.{number}.txt")
        write_poses(path, poses)
        stale.discard(path)
    for path in stale:
        path.unlink()


def write_poses(path: Path, poses: Iterable[tuple[int, Pose]]) -> None:
    lines = [
        f"{stamp // 10**9}.{stamp % 10**9:09} {_numbers(*pose.translation, *pose.quat_xyzw)}"
        for stamp, pose in poses
    ]
    _write_lines(path, ["# time tx ty tz qx qy qz qw", *lines])


def write_colmap(folder: Path, saved: Map) -> None:
    """The largest submap's keyframes that have their image: images/, and sparse/ as text."""
    snapshots = {n: k.snapshot for n, k in saved.keyframes.items() if k.snapshot}
    submaps = ([n for n in numbers if n in snapshots] for numbers in saved.submaps.values())
    numbers = max(submaps, key=len, default=[])
    lenses = dict.fromkeys(saved.lens(saved.keyframes[number]) for number in numbers)
    cameras = {camera: number for number, camera in enumerate(lenses, start=1)}
    camera_lines = [f"{number} {_camera_line(camera)}" for camera, number in cameras.items()]
    for name in ("images", "sparse"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    landmarks, points = _landmarks(saved)
    sightings = [_sightings(saved, number, landmarks, points) for number in numbers]
    views = np.bincount(
        np.concatenate([np.empty(0, int), *(s[0] for s in sightings)]), None, len(points)
    )
    tracks: defaultdict[int, list[str]] = defaultdict(list)
    image_lines, errors, colours = [], np.zeros(len(points)), np.zeros((len(points), 3), int)
    for image_id, (number, sighted) in enumerate(zip(numbers, sightings, strict=True), start=1):
        keyframe, jpeg = saved.keyframes[number], snapshots[number].jpeg
        name, pose = "{}_{:06}.jpg".format(*keyframe.key), keyframe.world_from_camera.inverse()
        (folder / "images" / name).write_bytes(jpeg.tobytes())
        at, pixels, off = (values[views[sighted[0]] > 1] for values in sighted)
        image = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
        x, y = pixels.astype(int).clip(0, np.subtract(image.shape[1::-1], 1)).T
        errors[at], colours[at] = errors[at] + off / views[at], image[y, x, ::-1]
        seen = []
        # COLMAP's pixel centres are at 0.5.
        for index, (point, (u, v)) in enumerate(zip(at.tolist(), pixels.tolist(), strict=True)):
            tracks[point].append(f"{image_id} {index}")
            seen.append(f"{u + 0.5:.2f} {v + 0.5:.2f} {point + 1}")
        placed = _numbers(*np.roll(pose.quat_xyzw, 1), *pose.translation)
        image_lines += [
            f"{image_id} {placed} {cameras[saved.lens(keyframe)]} {name}",
            " ".join(seen),
        ]
    rows = np.column_stack([points, colours, errors]).tolist()
    point_lines = [f"{n + 1} {_numbers(*rows[n])} {' '.join(track)}" for n, track in tracks.items()]
    tables = {"cameras": camera_lines, "images": image_lines, "points3D": point_lines}
    for name, lines in tables.items():
        _write_lines(folder / "sparse" / f"{name}.txt", lines)


def _landmarks(saved: Map) -> tuple[NDArray[np.int64], Array]:
    """The ids, in order, and the positions of those whose depth is well known."""
    ids, points = [np.empty(0, np.int64)], [np.empty((0, 3))]
    for number, keyframe in saved.keyframes.items():
        rows = keyframe.observations
        rows = rows[(rows["host"] == number) & rows["known"] & (rows["inverse_depth"] > 0)]
        ids.append(rows["landmark"])
        points.append(
            keyframe.world_from_camera.apply(rows["ray"] / rows["inverse_depth"][:, None])
        )
    order = np.argsort(np.concatenate(ids))
    return np.concatenate(ids)[order], np.concatenate(points)[order]


def _sightings(
    saved: Map, number: int, landmarks: NDArray[np.int64], points: Array
) -> tuple[NDArray[Any], ...]:
    """Which of the points that keyframe sees, at which pixels, and how far off those are."""
    keyframe = saved.keyframes[number]
    rows, at = keyframe.observations, np.searchsorted(landmarks, keyframe.observations["landmark"])
    known = landmarks.take(at, mode="clip") == rows["landmark"] if len(landmarks) else at < 0
    rows, at = rows[known], at[known]
    local = keyframe.world_from_camera.inverse().apply(points[at])
    errors = np.linalg.norm(saved.lens(keyframe).project(local) - rows["pixel"], axis=1)
    fits = (errors < _MAX_ERROR) & ((local * rows["ray"]).sum(1) > 0)
    return at[fits], rows["pixel"][fits], errors[fits]


def _camera_line(camera: Camera) -> str:
    if any(camera.distortion[8:]):
        raise InputError("COLMAP has no camera model with OpenCV's prism and tilt coefficients")
    model, count = ("FULL_OPENCV", 8) if any(camera.distortion) else ("PINHOLE", 0)
    if camera.model == "equidistant":
        model, count = "OPENCV_FISHEYE", 4
    terms = (*camera.distortion, *[0.0] * 8)[:count]
    numbers = _numbers(camera.fx, camera.fy, camera.cx + 0.5, camera.cy + 0.5, *terms)
    return f"{model} {camera.width} {camera.height} {numbers}"


def _numbers(*values: float) -> str:
    return " ".join(f"{value:.9g}" for value in values)


def _write_lines(path: Path, lines: list[str]) -> None:
    with replacing(path) as scratch:
        scratch.write_text("".join(f"{line}\n" for line in lines))
