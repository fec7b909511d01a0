"""Cameras from CameraInfo messages and from calibration files."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.errors import Drop, FrameError, InputError
from mvloma_ros.io.calibration.formats import Calibration, parse_calibration
from mvloma_ros.io.tables import read_yaml

_PINHOLE_IF_ZERO = ("", "none", "pinhole", "radtan", "plumb_bob", "rational_polynomial")


def is_rectified(setting: str, topic: str) -> bool:
    """`setting` is raw, rectified or auto, which goes by names such as image_rect_color."""
    if setting != "auto":
        return setting == "rectified"
    return not {"rect", "rectified"}.isdisjoint(re.split(r"[/_]", topic))


def camera_from_info(info: Any, rectified: bool) -> Camera:
    """From a CameraInfo of rclpy or rosbags, with its binning and region applied (REP 104)."""
    # ROS 1 spells the matrices in capitals.
    k, p, d = (
        tuple(map(float, getattr(info, n if hasattr(info, n) else n.upper()))) for n in "kpd"
    )
    stated = Calibration(int(info.width), int(info.height), k, p, info.distortion_model, d)
    try:
        camera = _camera(stated, rectified)
    except InputError as error:
        raise FrameError(Drop.UNCALIBRATED, str(error)) from error
    roi, across, down = info.roi, max(info.binning_x, 1), max(info.binning_y, 1)
    return replace(
        camera,
        width=(roi.width or camera.width) // across,
        height=(roi.height or camera.height) // down,
        fx=camera.fx / across,
        fy=camera.fy / down,
        cx=(camera.cx - roi.x_offset + 0.5) / across - 0.5,
        cy=(camera.cy - roi.y_offset + 0.5) / down - 0.5,
    )


def read_camera(path: Path, rectified: bool = False, topic: str = "") -> Camera:
    """From a YAML file of ROS, OpenCV, Kalibr or EuRoC.

    Of several cameras, a path like camchain.yaml:cam1 picks one, or else the image `topic` does.
    """
    name = ""
    if ":" in path.name and not path.exists():
        file, name = str(path).rsplit(":", 1)
        path = Path(file)
    content = read_yaml(path)
    try:
        return _camera(parse_calibration(content, name, topic), rectified)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def read_folder_camera(folder: Path, rectified: bool, name: str = "camera.yaml") -> Camera:
    if not (folder / name).is_file():
        raise InputError(f"{folder} has no {name}; give a calibration with --camera")
    return read_camera(folder / name, rectified)


def _camera(stated: Calibration, rectified: bool) -> Camera:
    if rectified and stated.p:
        fx, _, cx, _, _, fy, cy, *_ = stated.p
        return Camera(stated.width, stated.height, fx, fy, cx, cy)
    fx, _, cx, _, fy, cy, *_ = stated.k
    model, terms = stated.model, stated.d
    if model.lower() in _PINHOLE_IF_ZERO and not any(terms):
        return Camera(stated.width, stated.height, fx, fy, cx, cy)
    if rectified:
        raise InputError(
            "it has no projection_matrix, which a rectified image needs; use the raw image, or "
            "set image_type to raw if this calibrates the image as it is"
        )
    if model == "equidistant" and not any(terms[4:]):
        terms = terms[:4]  # some drivers always send five
    model = model or ("plumb_bob" if len(terms) <= 5 else "rational_polynomial")
    return Camera(stated.width, stated.height, fx, fy, cx, cy, model, terms)
