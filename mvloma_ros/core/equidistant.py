"""Kannala and Brandt's fisheye lens, on both sides of 90 degrees. OpenCV's stops there.

A ray `angle` off axis lands angle (1 + k1 angle^2 + ... + k4 angle^8) from the principal point.
Places are in focal lengths from that point.
"""

from functools import lru_cache

import numpy as np
from numpy.polynomial.polynomial import polyval

from mvloma_ros.core.pose import Array

Terms = tuple[float, ...]
_NEWTON_STEPS = 4


def project(points: Array, terms: Terms) -> Array:
    """Points [N, 3] -> places [N, 2]."""
    angle, outward = _polar(points)
    return _radius(angle, terms)[:, None] * outward


def bearings(places: Array, terms: Terms) -> Array:
    """Places [N, 2] -> unit rays [N, 3]; NaN beyond where the radius grows with the angle."""
    radius, angles = np.hypot(*places.T), _usable_angles(terms)
    angle = np.asarray(np.interp(radius, _radius(angles, terms), angles, right=np.nan))
    for _ in range(_NEWTON_STEPS):
        step = (radius - _radius(angle, terms)) / _slope(angle, terms)
        angle = np.minimum(angle + step, angles[-1])
    return np.column_stack([np.sin(angle)[:, None] * _outward(places), np.cos(angle)])


def jacobians(points: Array, terms: Terms) -> Array:
    """[N, 2, 3]: how the places move with the points."""
    angle, outward = _polar(points)
    around = outward[:, ::-1] * (-1, 1)
    away = np.column_stack([np.cos(angle)[:, None] * outward, -np.sin(angle)])
    matrices = (_slope(angle, terms)[:, None] * outward)[:, :, None] * away[:, None]
    stretch = polyval(angle**2, (1, *terms)) / np.sinc(angle / np.pi)
    matrices[:, :, :2] += (stretch[:, None] * around)[:, :, None] * around[:, None]
    return matrices / np.linalg.norm(points, axis=1)[:, None, None]


def _outward(vectors: Array) -> Array:
    azimuth = np.arctan2(vectors[:, 1], vectors[:, 0])
    return np.column_stack([np.cos(azimuth), np.sin(azimuth)])


def _polar(points: Array) -> tuple[Array, Array]:
    return np.arctan2(np.hypot(points[:, 0], points[:, 1]), points[:, 2]), _outward(points)


def _radius(angle: Array, terms: Terms) -> Array:
    return angle * polyval(angle**2, (1, *terms))


def _slope(angle: Array, terms: Terms) -> Array:
    odd = np.arange(1, 2 * len(terms) + 2, 2)
    return np.asarray(polyval(angle**2, odd * (1, *terms)), np.float64)


@lru_cache(maxsize=16)
def _usable_angles(terms: Terms) -> Array:
    """From the axis to just short of where the lens model folds back, or of straight behind."""
    angles = np.linspace(0, np.pi, 2048, endpoint=False)
    return angles[np.logical_and.accumulate(_slope(angles, terms) > 0)]
