"""Cameras from CameraInfo messages and from calibration files."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mvloma_ros.errors import Drop, FrameError, InputError
from mvloma_ros.geometry.camera import Camera
from mvloma_ros.io.tables import read_yaml


def is_rectified(setting: str, topic: str) -> bool:
    """`setting` is raw, rectified or auto, which goes by names such as image_rect_color."""
    if setting != "auto":
        return setting == "rectified"
    return not {"rect", "rectified"}.isdisjoint(re.split(r"[/_]", topic))


def camera_from_info(info: Any, rectified: bool) -> Camera:
    """From a CameraInfo of rclpy or rosbags, with its binning and region applied (REP 104)."""
    # ROS 1 spells the matrices in capitals.
    k, p, d = (getattr(info, n) if hasattr(info, n) else getattr(info, n.upper()) for n in "kpd")
    try:
        camera = _camera(info.width, info.height, k, p, info.distortion_model, d, rectified)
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
    """From the YAML file that ROS's camera calibrator writes."""
    content = read_yaml(path)
    try:
        return _camera(
            content["image_width"],
            content["image_height"],
            content["camera_matrix"]["data"],
            content["projection_matrix"]["data"] if rectified else (),
            content.get("distortion_model", ""),
            content["distortion_coefficients"]["data"],
            rectified,
        )
    except KeyError as error:
        raise InputError(f"{path} has no {error}; give a ROS camera calibration file") from error
    except (TypeError, ValueError) as error:
        raise InputError(f"{path} is not a usable ROS camera calibration: {error}") from error


def _camera(
    width: int,
    height: int,
    k: Sequence[float],
    p: Sequence[float],
    model: str,
    d: Sequence[float],
    rectified: bool,
) -> Camera:
    if rectified:
        fx, _, cx, _, _, fy, cy, _, _, _, _, _ = map(float, p)
        return Camera(int(width), int(height), fx, fy, cx, cy)
    fx, _, cx, _, fy, cy, _, _, _ = map(float, k)
    terms = tuple(map(float, d))
    if model != "equidistant" and not any(terms):
        model, terms = "", ()
    return Camera(int(width), int(height), fx, fy, cx, cy, model or "plumb_bob", terms)
