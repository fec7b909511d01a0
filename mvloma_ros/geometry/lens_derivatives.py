"""How the ray of a fixed pixel, and that pixel's Jacobian, change with the lens."""

from functools import lru_cache

import numpy as np
from scipy.interpolate import RegularGridInterpolator

from mvloma_ros.core.camera import LENS_TERMS, Camera
from mvloma_ros.core.pose import Array

_STEP = 1e-4
"""It moves a pixel by far more than the error of undistorting one, and by far less than a pixel."""
_NODES = 64
"""Along each side of the image. Between so many, a straight line is off by a thousandth."""


def lens_derivatives(lens: Camera, pixels: Array) -> Array:
    """[N, 3, 3, LENS_TERMS]: of each ray, then of the two rows of its `Camera.pixel_jacobians`.

    They are finite differences, which hold for every lens model. Zero beyond the model's range.
    """
    return np.asarray(_table(lens)(pixels)).reshape(-1, 3, 3, LENS_TERMS)


@lru_cache(8)
def _table(lens: Camera) -> RegularGridInterpolator:
    axes = [np.linspace(-1, size, _NODES) for size in (lens.width, lens.height)]
    pixels = np.stack(np.meshgrid(*axes, indexing="ij"), -1)

    def values(camera: Camera) -> Array:
        rays = camera.rays(pixels)
        return np.concatenate([rays[:, None], camera.pixel_jacobians(rays)], axis=1)

    changed = np.stack([values(lens.corrected(step)) for step in _STEP * np.eye(LENS_TERMS)], -1)
    table = np.nan_to_num((changed - values(lens)[..., None]) / _STEP).reshape(_NODES, _NODES, -1)
    return RegularGridInterpolator(axes, table, bounds_error=False, fill_value=None)
