"""A video's rotation tag and a photo's EXIF orientation.

A calibration describes the sensor, so pixels are taken as they are stored, however the camera was
held. A tag is applied only where the calibration's size shows that it is of the turned picture.
"""

import logging
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvloma_ros.core.camera import Camera

logger = logging.getLogger(__name__)


def as_calibrated(samples: NDArray[Any], degrees: int, camera: Camera) -> NDArray[Any]:
    """`degrees` is the clockwise turn that a viewer would apply."""
    if degrees % 180 and samples.shape[:2] == (camera.width, camera.height) != samples.shape[1::-1]:
        return np.ascontiguousarray(np.rot90(samples, -degrees // 90))
    if degrees:
        _say_ignored(degrees, camera)
    return samples


@cache
def _say_ignored(degrees: int, camera: Camera) -> None:
    logger.warning(
        "Ignoring a tag that rotates the picture by %d degrees: the %dx%d calibration is taken to "
        "describe the pixels as stored. If it was made from rotated pictures, rotate these too",
        degrees,
        camera.width,
        camera.height,
    )
