"""How far to trust a depth camera."""

import numpy as np

from mvloma_ros.core.pose import Array
from mvloma_ros.geometry.normal_equations import Depths

# Its error in inverse depth: a constant, in 1/m, as of a disparity, and a share of the value.
_DEPTH_SIGMA = 0.003
_DEPTH_SHARE = 0.01


def inverse_depth_sigma(inverse_depths: Array) -> Array:
    return np.hypot(_DEPTH_SIGMA, _DEPTH_SHARE * inverse_depths)


def measured(inverse_depths: Array) -> Depths:
    known = np.isfinite(inverse_depths) & (inverse_depths > 0)
    inverse = np.where(known, inverse_depths, 0).astype(np.float64)
    return Depths(inverse, known / inverse_depth_sigma(inverse) ** 2)
