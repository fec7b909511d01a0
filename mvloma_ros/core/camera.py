"""A calibrated camera. The first pixel's centre is at (0, 0), as in OpenCV and ROS."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import ArrayLike

from mvloma_ros.core import equidistant
from mvloma_ros.core.errors import InputError
from mvloma_ros.core.pose import Array

LENS_TERMS = 6
"""As `Camera.corrected` takes them."""
MIN_FORWARD = 1e-9
"""A unit ray with a smaller z is at 90 degrees or past it, and has no depth along z."""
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
    def is_fisheye(self) -> bool:
        return self.model == "equidistant"

    def project(self, points: Array) -> Array:
        """Points [N, 3] -> pixels [N, 2]. Only a fisheye sees those that are not in front."""
        if self.is_fisheye:
            places = equidistant.project(points, self._terms)
        elif any(self.distortion) and len(points):
            return np.asarray(self._through_opencv(points)[0], np.float64).reshape(-1, 2)
        else:
            places = points[:, :2] / points[:, 2:]
        return places * (self.fx, self.fy) + (self.cx, self.cy)

    def rays(self, pixels: ArrayLike) -> Array:
        """Pixels [N, 2] -> rays [N, 3]: a fisheye's of unit length, any other's (x, y, 1).

        NaN where the lens model has no such ray.
        """
        pixels = np.asarray(pixels, np.float64).reshape(-1, 2)
        if self.is_fisheye:
            return equidistant.bearings(self.places(pixels), self._terms)
        rays = np.column_stack([self.places(pixels), np.ones(len(pixels))])
        if any(self.distortion) and len(pixels):
            plane = _undistort(
                pixels[None],
                self.matrix,
                np.array(self._terms),
                R=None,
                P=None,
                criteria=_CONVERGED,
            )
            rays[:, :2] = plane.reshape(-1, 2)
            rays[~(np.abs(self.project(rays) - pixels).max(1) < 0.05)] = np.nan
        return rays

    def unproject(self, pixels: ArrayLike) -> Array:
        """Pixels [N, 2] -> rays (x, y, 1), [N, 3]; NaN also at or past 90 degrees off axis."""
        rays = self.rays(pixels)
        return rays / np.where(rays[:, 2:] > MIN_FORWARD, rays[:, 2:], np.nan)

    def places(self, pixels: ArrayLike) -> Array:
        """Pixels [N, 2], in focal lengths from the principal point."""
        return (np.asarray(pixels, np.float64) - (self.cx, self.cy)) / (self.fx, self.fy)

    def pixel_jacobians(self, points: Array) -> Array:
        """[N, 2, 3]: how the pixels move with the points [N, 3]."""
        return self.linearised(points)[1]

    def linearised(self, points: Array) -> tuple[Array, Array]:
        """The pixels of points [N, 3], and their Jacobians."""
        if self.is_fisheye or not len(points):
            jacobians = equidistant.jacobians(points, self._terms) * [[self.fx], [self.fy]]
            return self.project(points), jacobians
        pixels, by_all = (np.asarray(found, np.float64) for found in self._through_opencv(points))
        return pixels.reshape(-1, 2), by_all[:, 3:6].reshape(-1, 2, 3)

    def corrected(self, change: ArrayLike) -> "Camera":
        """By [LENS_TERMS]: the share by which the focal lengths grow; what is added to the radial
        coefficients k1, k2 and k3; and the principal point's shift, in focal lengths."""
        focal, *radial, x, y = np.asarray(change, np.float64).tolist()
        terms = np.array((*self._terms, 0.0)[: max(len(self._terms), 5 - self.is_fisheye)])
        terms[self._radial] += radial
        return replace(
            self,
            fx=self.fx * (1 + focal),
            fy=self.fy * (1 + focal),
            cx=self.cx + x * self.fx,
            cy=self.cy + y * self.fy,
            distortion=tuple(terms.tolist()),
        )

    def correction_from(self, given: "Camera") -> Array:
        """What `given.corrected` takes to make this one."""
        ours, theirs = (np.array((*lens._terms, 0.0))[self._radial] for lens in (self, given))
        return np.r_[self.fx / given.fx - 1, ours - theirs, given.places((self.cx, self.cy))]

    @property
    def _radial(self) -> list[int]:
        return [0, 1, 2 if self.is_fisheye else 4]

    @property
    def _terms(self) -> tuple[float, ...]:
        return tuple(self.distortion) or (0.0,) * 4

    def _through_opencv(self, points: Array) -> tuple[MatLike, MatLike]:
        zero = np.zeros(3)
        return cv2.projectPoints(points, zero, zero, self.matrix, np.array(self._terms))
