"""Finding small patches of one image again in another, to a fraction of a pixel.

Each patch is warped as the new pose would see it, and aligned by Lucas and Kanade's method with a
gain and an offset of its own. It is always compared with its first image, so it does not drift.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from mvloma_ros.core.frame import Grey
from mvloma_ros.core.pose import Array, Mask

MARGIN = 7
"""Pixels. No patch fits nearer to the border."""
_RADIUS, _KEPT_RADIUS = 5, 10
"""Of what is compared, and of what is kept, which leaves room to turn and shrink it."""
_SIDE, _KEPT_SIDE = 2 * _RADIUS + 1, 2 * _KEPT_RADIUS + 1
_LONGEST_STEP, _SETTLED = 2.0, 0.6
"""Pixels: how far the gradients hold, and a last step that shows no convergence."""
_GAINS = 0.4, 2.5
"""No exposure changes a patch's contrast by more."""
_INDEPENDENT = 12
"""Of a patch's samples. Their errors are correlated, by blur and by what the warp leaves out."""
_SLIDING = 0.02
"""Pixels squared, for each time that a patch is sharper across than along. An edge slides."""
_EDGE, _CLOSE_FIT = 10.0, 0.9
"""A patch that is about this many times sharper across than along is an edge; and a correlation."""
_SIGMA_FLOOR = 0.3
"""Pixels: what the lens, the shutter and the point's own position add to the sharpest patch."""


def _offsets(radius: int) -> Array:
    """[2, side^2]: x and y, row by row."""
    return np.mgrid[-radius : radius + 1, -radius : radius + 1][::-1].reshape(2, -1).astype(float)


_COMPARED, _KEPT = (_offsets(radius).astype(np.float32) for radius in (_RADIUS, _KEPT_RADIUS))
_WITH_BORDER = np.vstack([_offsets(_RADIUS + 1), np.ones((_SIDE + 2) ** 2)]).astype(np.float32)


@dataclass(frozen=True)
class Alignment:
    pixels: Array
    correlations: Array
    """[N]; zero for a patch that has not converged."""
    roots: Array
    """[N, 2, 2]: the square roots of the pixels' information."""
    distinct: Mask
    """Those that are hardly a wrong match: a corner, and not an edge, that fits closely."""


def cut(image: Grey, pixels: Array) -> Grey:
    """[N, side, side] around `pixels` [N, 2]."""
    if not len(pixels):
        return np.empty((0, _KEPT_SIDE, _KEPT_SIDE), np.uint8)
    return _sampled(image, pixels, _KEPT).reshape(-1, _KEPT_SIDE, _KEPT_SIDE)


def align(image: Grey, patches: Grey, warps: Array, pixels: Array, steps: int = 3) -> Alignment:
    """Starting at `pixels`. `warps` [N, 2, 2] take an offset in the image to one in the patch."""
    if not len(pixels):
        return Alignment(pixels, np.empty(0), np.empty((0, 2, 2)), np.empty(0, bool))
    basis = _basis(patches, warps)
    products_of_basis = basis @ basis.transpose(0, 2, 1) + np.eye(3)
    inverse = np.linalg.inv(products_of_basis)
    for _ in range(steps):
        samples = _sampled(image, pixels, _COMPARED).astype(np.float32)
        products = basis @ samples[:, :, None]
        fitted = (inverse @ products)[:, :, 0]
        gains = fitted[:, 0].clip(*_GAINS)
        shifts = fitted[:, 1:] / gains[:, None]
        pixels = pixels - shifts.clip(-_LONGEST_STEP, _LONGEST_STEP)
    samples -= samples.mean(1, keepdims=True)
    energy = np.einsum("ni,ni->n", samples, samples) + 1.0
    explained = np.minimum(np.einsum("ni,ni->n", fitted, products[:, :, 0]), energy).clip(0)
    settled = (np.abs(shifts).max(1) < _SETTLED) & (gains == fitted[:, 0])
    noise = (energy - explained) / (_INDEPENDENT * gains**2)
    spreads, strengths = inverse[:, 1:, 1:], products_of_basis[:, 1, 1] + products_of_basis[:, 2, 2]
    covariances = (noise + _SLIDING * strengths)[:, None, None] * spreads
    correlations = np.sqrt(explained / energy) * settled
    corners = strengths * (spreads[:, 0, 0] + spreads[:, 1, 1]) < _EDGE
    roots = _whitening(covariances + _SIGMA_FLOOR**2 * np.eye(2))
    return Alignment(pixels, correlations, roots, corners & (correlations > _CLOSE_FIT))


def _basis(patches: Grey, warps: Array) -> NDArray[np.float32]:
    """[N, 3, side^2]: each warped patch and its two gradients, less their means."""
    count = len(patches)
    affine = np.full((2, count, 3), _KEPT_RADIUS, np.float32)
    affine[:, :, :2] = warps.transpose(1, 0, 2)
    x, y = (affine.reshape(-1, 3) @ _WITH_BORDER).clip(0, _KEPT_SIDE - 1).reshape(2, count, -1)
    y += _KEPT_SIDE * np.arange(count, dtype=np.float32)[:, None]
    warped = cv2.remap(patches.reshape(-1, _KEPT_SIDE), x, y, cv2.INTER_LINEAR)
    warped = warped.astype(np.float32).reshape(count, _SIDE + 2, _SIDE + 2)
    basis = np.empty((count, 3, _SIDE, _SIDE), np.float32)
    basis[:, 0] = warped[:, 1:-1, 1:-1]
    warped *= 0.5
    np.subtract(warped[:, 1:-1, 2:], warped[:, 1:-1, :-2], out=basis[:, 1])
    np.subtract(warped[:, 2:, 1:-1], warped[:, :-2, 1:-1], out=basis[:, 2])
    flat = basis.reshape(3 * count, -1)
    flat -= flat @ np.full((_SIDE**2, 1), 1 / _SIDE**2, np.float32)
    return flat.reshape(count, 3, -1)


def _sampled(image: Grey, pixels: Array, offsets: NDArray[np.float32]) -> Grey:
    x, y = pixels.T.astype(np.float32)[:, :, None] + offsets[:, None]
    found = cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(found, np.uint8)


def _whitening(covariances: Array) -> Array:
    """The inverses of the Cholesky factors of [N, 2, 2]."""
    xx, xy, _, yy = covariances.reshape(-1, 4).T
    roots = np.zeros_like(covariances)
    roots[:, 0, 0], roots[:, 1, 1] = xx**-0.5, (yy - xy**2 / xx) ** -0.5
    roots[:, 1, 0] = -xy / xx * roots[:, 1, 1]
    return roots
