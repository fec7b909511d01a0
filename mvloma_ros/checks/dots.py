"""An infrared projector's dots, as on a RealSense's left image.

They travel with the camera and outshine the scene, so a matcher would find that nothing moves.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mvloma_ros.core.frame import Grey

# A spot outshines every pixel on a closed ring around it. An edge or a thin line does not.
_RADII = np.hypot(*np.mgrid[-3:4, -3:4])
_RING = ((_RADII > 2.5) & (_RADII < 3.7)).astype(np.uint8)
_MIN_CONTRAST = 8
"""Grey levels: above a sensor's noise."""
# A region is dotted if spots cover this share of it, and bright ones are this many times as common
# as dark ones. Gravel and noise have both kinds.
_REGIONS, _MIN_COVER, _BRIGHT_TO_DARK = (8, 6), 0.006, 4
# Glints and lamps, the nearest thing in real scenes, reach under two thirds of these shares of the
# regions. At half size all texture is finer, and more of it passes for spots.
_DOTTED_SHARE, _DOTTED_SHARE_AT_HALF_SIZE = 0.3, 0.475
_LARGEST_SIDE = 1400
"""Depth cameras are no larger. An image that is gets searched at a smaller size."""


def dot_size(image: Grey) -> int:
    """The diameter in pixels that covers a dot; 0 if the image has no dot pattern."""
    shrink = 1
    while max(image.shape) > _LARGEST_SIDE * shrink:
        shrink *= 2
    small = image[::shrink, ::shrink]
    if _dotted_share(small) >= _DOTTED_SHARE:
        return 6 * shrink + 1
    if _dotted_share(cv2.pyrDown(small)) >= _DOTTED_SHARE_AT_HALF_SIZE:
        return 10 * shrink + 1
    return 0


def without_dots(image: Grey, size: int) -> Grey:
    """A morphological opening, which takes away whatever is bright and smaller than `size`."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (size, size))
    return np.asarray(cv2.morphologyEx(image, cv2.MORPH_OPEN, disc), np.uint8)


def _dotted_share(image: NDArray[Any]) -> float:
    """A spot's contrast must exceed the spread of its ring."""
    across, down = _REGIONS
    rows, columns = image.shape[0] // down, image.shape[1] // across
    if min(rows, columns) < len(_RING):
        return 0.0
    image = image[: rows * down, : columns * across]
    brightest, darkest = cv2.dilate(image, _RING), cv2.erode(image, _RING)
    needed = np.maximum(cv2.subtract(brightest, darkest), np.uint8(_MIN_CONTRAST))

    def cover(contrast: NDArray[Any]) -> NDArray[np.float64]:
        sums = cv2.integral((contrast > needed).view(np.uint8))[::rows, ::columns]
        return np.diff(np.diff(sums, axis=0), axis=1) / (rows * columns)

    bright, dark = cover(cv2.subtract(image, brightest)), cover(cv2.subtract(darkest, image))
    return float(np.mean((bright > _MIN_COVER) & (bright > _BRIGHT_TO_DARK * dark)))
