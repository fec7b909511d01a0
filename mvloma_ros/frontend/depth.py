"""Reading a depth image at given pixels."""

import numpy as np
from numpy.typing import NDArray

from mvloma_ros.core.frame import Frame
from mvloma_ros.core.pose import Array


def inverse_depths_at(frame: Frame, pixels: NDArray[np.floating]) -> Array:
    """At pixels [..., 2] of the image. NaN in holes, outside the image, and without depth."""
    if frame.depth is None:
        return np.full(pixels.shape[:-1], np.nan)
    height, width = frame.depth.shape
    places = (pixels + 0.5) * (width / frame.camera.width)
    inside = ((places >= 0) & (places < (width, height))).all(-1)
    x, y = np.moveaxis(np.where(inside[..., None], places, 0).astype(int), -1, 0)
    metres = frame.depth[y, x].astype(np.float64)
    return 1 / np.where(inside & (metres > 0), metres, np.nan)
