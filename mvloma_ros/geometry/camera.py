"""A calibrated camera. The first pixel's centre is at (0, 0), as in OpenCV and ROS."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike

from mvloma_ros.errors import InputError
from mvloma_ros.geometry.pose import Array

_TERMS = {"plumb_bob": (4, 5, 8), "rational_polynomial": (5, 8, 12, 14), "equidistant": (4,)}
_CONVERGED = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-6)
# OpenCV 5 dropped this name, and gave its `criteria` argument to `undistortPoints`.
_undistort = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)


@dataclass(frozen=True)
class Camera:
    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    model: str = "plumb_bob"
    distortion: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        numbers = self.fx, self.fy, self.cx, self.cy, *self.distortion
        if not np.isfinite(numbers).all() or min(self.fx, self.fy) <= 0:
            raise InputError(
                f"the camera is uncalibrated (fx={self.fx:g}, fy={self.fy:g}, "
                f"D={list(self.distortion)}); calibrate it with the camera_calibration package"
            )
        if self.model not in _TERMS:
            raise InputError(f"unknown distortion model '{self.model}'; use {', '.join(_TERMS)}")
        if self.distortion and len(self.distortion) not in _TERMS[self.model]:
            counts = " or ".join(map(str, _TERMS[self.model]))
            raise InputError(
                f"{self.model} takes {counts} coefficients, not {len(self.distortion)}"
            )

    @property
    def matrix(self) -> Array:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], np.float64)

    @property
    def _is_pinhole(self) -> bool:
        return self.model != "equidistant" and not any(self.distortion)

    def project(self, points: Array) -> Array:
        """Points [N, 3] in front of the camera -> pixels [N, 2]."""
        plane = points[:, :2] / points[:, 2:]
        if self._is_pinhole or not len(points):
            return plane * (self.fx, self.fy) + (self.cx, self.cy)
        terms, zero = np.array(self.distortion or (0.0,) * 4), np.zeros(3)
        if self.model == "equidistant":
            pixels = cv2.fisheye.distortPoints(plane[None], self.matrix, terms)
        else:
            pixels = cv2.projectPoints(points, zero, zero, self.matrix, terms)[0]
        return np.asarray(pixels, np.float64).reshape(-1, 2)

    def unproject(self, pixels: ArrayLike) -> Array:
        """Pixels [N, 2] -> rays (x, y, 1), [N, 3]; NaN where the lens model has no such ray."""
        pixels = np.asarray(pixels, np.float64)
        rays = np.ones((len(pixels), 3))
        if self._is_pinhole or not len(pixels):
            rays[:, :2] = (pixels - (self.cx, self.cy)) / (self.fx, self.fy)
            return rays
        terms = np.array(self.distortion or (0.0,) * 4)
        if self.model == "equidistant":
            plane = cv2.fisheye.undistortPoints(pixels[None], self.matrix, terms)
        else:
            plane = _undistort(
                pixels[None], self.matrix, terms, R=None, P=None, criteria=_CONVERGED
            )
        rays[:, :2] = plane.reshape(-1, 2)
        rays[~(np.abs(self.project(rays) - pixels).max(1) < 0.05)] = np.nan
        return rays

    def pixel_jacobians(self, rays: Array) -> Array:
        """[N, 2, 2]: how the pixel moves with the x and y of rays (x, y, 1)."""
        if self.model != "equidistant" and len(rays):
            zero, terms = np.zeros(3), np.array(self.distortion or (0.0,) * 4)
            by_translation = cv2.projectPoints(rays, zero, zero, self.matrix, terms)[1][:, 3:5]
            return np.asarray(by_translation, np.float64).reshape(-1, 2, 2)
        step = 1e-6
        moved = self.project((rays + step * np.eye(3, k=-1)[:, None]).reshape(-1, 3))
        moved = moved.reshape(3, -1, 2)
        return (moved[1:] - moved[0]).transpose(1, 2, 0) / step
