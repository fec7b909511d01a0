"""A map in other tools' formats: TUM trajectories and a COLMAP model."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.errors import InputError
from mvloma_ros.core.files import replacing
from mvloma_ros.core.map import Map
from mvloma_ros.core.pose import Pose
from mvloma_ros.core.published import Key

_MAX_ERROR = 4.0
"""In pixels. A sighting that the final poses put further off is left out."""


def trajectory_files(folder: Path) -> list[Path]:
    """Those that an earlier export left there."""
    numbered = [path for path in folder.glob("trajectory.*.txt") if path.suffixes[0][1:].isdigit()]
    return [folder / "trajectory.txt", *numbered]


def write_trajectories(folder: Path, trajectories: Iterable[list[tuple[int, Pose]]]) -> None:
    """The first is trajectory.txt, the next trajectory.2.txt. Each has a frame of its own."""
    stale = set(trajectory_files(folder))
    for number, poses in enumerate([*trajectories] or [[]], start=1):
        path = folder / ("trajectory.txt" if number == 1 else f"trajectory.{number}.txt")
        lines = [
            f"{stamp // 10**9}.{stamp % 10**9:09} {_numbers(*pose.translation, *pose.quat_xyzw)}"
            for stamp, pose in poses
        ]
        _write_lines(path, ["# time tx ty tz qx qy qz qw", *lines])
        stale.discard(path)
    for path in stale:
        path.unlink()


def write_colmap(folder: Path, saved: Map) -> None:
    """The largest part's keyframes that have their image: images/, and sparse/ as text."""
    parts: defaultdict[int, list[Key]] = defaultdict(list)
    for key in saved.snapshots:
        parts[saved.nodes[key].part].append(key)
    keys = max(parts.values(), key=len, default=[])
    numbers = {key: number for number, key in enumerate(keys, start=1)}
    lenses = dict.fromkeys(saved.snapshots[key].camera for key in keys)
    cameras = {camera: number for number, camera in enumerate(lenses, start=1)}
    camera_lines = [f"{number} {_camera_line(camera)}" for camera, number in cameras.items()]
    point_lines, seen = _points(saved, numbers)
    for name in ("images", "sparse"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    image_lines = []
    for key, number in numbers.items():
        snapshot, name = saved.snapshots[key], f"{key.run_id}_{key.id:06}.jpg"
        (folder / "images" / name).write_bytes(snapshot.jpeg.tobytes())
        pose = saved.nodes[key].part_from_camera.inverse()
        placed = _numbers(*np.roll(pose.quat_xyzw, 1), *pose.translation)
        image_lines += [f"{number} {placed} {cameras[snapshot.camera]} {name}", " ".join(seen[key])]
    tables = {"cameras": camera_lines, "images": image_lines, "points3D": point_lines}
    for name, lines in tables.items():
        _write_lines(folder / "sparse" / f"{name}.txt", lines)


def _points(saved: Map, numbers: dict[Key, int]) -> tuple[list[str], dict[Key, list[str]]]:
    """The lines of points3D.txt, and each image's points. COLMAP's pixel centres are at 0.5."""
    lines: list[str] = []
    seen: dict[Key, list[str]] = {key: [] for key in numbers}
    for key in numbers:
        snapshot, node, sighted = saved.snapshots[key], saved.nodes[key], saved.sightings[key]
        points = node.part_from_camera.apply(node.unit * snapshot.keyframe.points(snapshot.camera))
        tracks = defaultdict(list)
        for neighbor in np.unique(sighted.neighbors).tolist():
            if (other := Key(key.run_id, neighbor)) not in numbers:
                continue
            indices, pixels = (
                a[sighted.neighbors == neighbor] for a in (sighted.indices, sighted.pixels)
            )
            local = saved.nodes[other].part_from_camera.inverse().apply(points[indices])
            errors = np.linalg.norm(saved.snapshots[other].camera.project(local) - pixels, axis=1)
            for at in np.flatnonzero((errors < _MAX_ERROR) & (local[:, 2] > 0)):
                tracks[indices[at]].append((other, pixels[at], errors[at]))
        image = np.asarray(cv2.imdecode(snapshot.jpeg, cv2.IMREAD_COLOR))
        for index, others in tracks.items():
            own = snapshot.keyframe.keypoints[index]
            track, pairs = [(key, own, 0.0), *others], []
            for view, (x, y), _ in track:
                pairs.append(f"{numbers[view]} {len(seen[view])}")
                seen[view].append(f"{x + 0.5:.2f} {y + 0.5:.2f} {len(lines) + 1}")
            colour, error = (
                image[int(own[1]), int(own[0]), ::-1],
                sum(t[2] for t in track) / len(track),
            )
            lines.append(
                f"{len(lines) + 1} {_numbers(*points[index], *colour, error)} {' '.join(pairs)}"
            )
    return lines, seen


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
