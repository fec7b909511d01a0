"""The tracker's own points, which it picks where it has no others."""

import numpy as np

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.frame import Frame
from mvloma_ros.core.pose import Mask
from mvloma_ros.geometry.depth_noise import inverse_depth_sigma
from mvloma_ros.tracking import patches
from mvloma_ros.tracking.points import Points
from mvloma_ros.tracking.sighting import Sighting

_CROSS = np.array([[0, 0], [3, 0], [-3, 0], [0, 3], [0, -3]])
"""Pixels around a corner, at which its depth is read."""
_STEP = 4.0
"""In the sensor's sigmas. Depths that differ by more lie on two surfaces."""


def new_corners(frame: Frame, seen: Sighting, lens: Camera, cells: Mask) -> Points:
    """One in each of those `cells`. Without a depth reading, it may be anywhere from half the
    scene's depth to infinity."""
    pixels = seen.image.corners(cells, patches.MARGIN + 2)
    new = Points.hosted(seen.image.levels[0], pixels, lens, seen.view, seen.stamp_ns)
    guesses = np.linalg.norm(new.directions, axis=1) / seen.depth
    around = frame.inverse_depths_at(seen.image.shrink * (pixels[:, None] + _CROSS))
    # A corner at the edge of a thing belongs to the thing, and not to what lies behind.
    near, far = np.fmax.reduce(around, 1), np.fmin.reduce(around, 1)
    sigmas, along = inverse_depth_sigma(near), new.directions @ seen.pose.rotation[:, 2]
    sensed = np.where((near - far < _STEP * sigmas) & (around[:, 0] > 0), around[:, 0], near)
    new.measured = (sensed > 0) & (along > 0)
    new.inverse_depths = np.where(new.measured, sensed * along, guesses)
    new.sigmas = np.where(new.measured, (sigmas + (near - far) / _STEP) * along, guesses)
    return new[np.isfinite(guesses)]
