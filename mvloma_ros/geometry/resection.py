"""One camera's pose from points whose depths are more or less known, by robust Gauss-Newton.

A point is a direction d from an origin o over an inverse depth q, and reaches a camera at (R, c) as
p = R^T (d + q (o - c)). Each q has a Gaussian prior and is marginalised, so that a point of unknown
depth still gives its epipolar line. As in `reprojection`, the lens is linearised, and a rolling
shutter is the motion (v, w) while one focal length of rows is read: row y sees p - y (q v + w x p).
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.pose import Array, Mask, Pose
from mvloma_ros.geometry.observations import MIN_DEPTH

_MEDIAN_SQUARE = 1.39
"""Of a normal error on two axes."""
_KNEE = 9.0
"""Of the Geman-McClure loss, in sigmas squared. It falls to zero, so that a crowd of points that
move together has no pull on the pose."""
_SETTLED = 30.0
"""In sigmas squared. After a smaller step, the next would be within the noise."""
_REACH = 1.0
"""In diagonals off the axis. Beyond it, a distortion polynomial folds points into the image."""
_ENOUGH_VOTERS = 8
"""A few more than fix a pose."""


@dataclass(frozen=True)
class Exposure:
    """A camera's pose at its middle row, and its shutter's (v, w) on its own axes."""

    pose: Pose
    shutter: Array = field(default_factory=lambda: np.zeros(6))

    def rays(self, own: Array) -> tuple[Array, Array]:
        """The origins and directions in the world of its `own` rays [N, 3]."""
        rows = _rows(own)
        directions = own + rows * (own @ _crossing(self.shutter[3:]))
        return self.pose.apply(rows * self.shutter[:3]), directions @ self.pose.rotation.T

    def seen(self, points: Array, inverse_depths: Array) -> tuple[Array, Array]:
        """Points p as their rows see them, and those rows [N, 1]."""
        rows, motion = _rows(points), points @ _crossing(self.shutter[3:])
        return points - rows * (motion + inverse_depths[:, None] * self.shutter[:3]), rows


@dataclass(frozen=True)
class Prior:
    mean: Exposure
    sigmas: Array
    """[12]: of a shift and a rotation on the camera's axes, and of the shutter."""


@dataclass(frozen=True)
class Rays:
    """N points, on the world's axes."""

    origins: Array
    directions: Array
    inverse_depths: Array
    sigmas: Array
    """Of the inverse depths."""

    def in_camera(self, pose: Pose) -> Array:
        """[N, 3]: p."""
        baselines = self.origins - pose.translation
        return (self.directions + self.inverse_depths[:, None] * baselines) @ pose.rotation

    def projected(self, view: Exposure, lens: Camera, margin: float = 0.0) -> "Projection":
        """`margin` is how many pixels at the image's border count as outside."""
        points = view.seen(self.in_camera(view.pose), self.inverse_depths)[0]
        normals, size = np.zeros_like(points), np.array([lens.width, lens.height])
        if lens.is_fisheye:
            normals, ahead = points / (points**2).sum(1, keepdims=True), np.ones(len(points), bool)
        else:
            reach = _REACH * np.hypot(lens.width / lens.fx, lens.height / lens.fy)
            ahead = np.hypot(points[:, 0], points[:, 1]) < reach * points[:, 2]
            points[~ahead] = 0, 0, 1
            normals[:, 2] = 1 / points[:, 2]
        pixels, jacobians = lens.linearised(points)
        within = (pixels >= margin) & (pixels <= size - 1 - margin)
        return Projection(pixels, jacobians, normals, ahead & within[:, 0] & within[:, 1])


@dataclass(frozen=True)
class Projection:
    """Where points fall in an image. The lens is linearised there."""

    pixels: Array
    jacobians: Array
    """[N, 2, 3] of the pixels, by the points."""
    normals: Array
    """[N, 3]: n, with n . p = 1."""
    inside: Mask

    def error_maps(self, at: NDArray[Any], pixels: Array, roots: Array) -> Array:
        """[M, 3, 3]: they take p to its error in sigmas, in homogeneous form. Those points were
        found at `pixels`, with the square `roots` [M, 2, 2] of their information."""
        normals, offsets = self.normals[at, None], pixels - self.pixels[at]
        jacobians = self.jacobians[at] - offsets[:, :, None] * normals
        return np.concatenate([roots @ jacobians, normals], axis=1)


@dataclass(frozen=True)
class Resection:
    view: Exposure
    covariance: Array
    """[12, 12], in the order of `Prior.sigmas`."""
    squared_errors: Array
    """[N] in sigmas squared, as those were given."""
    variance: float
    """How many times larger than that the errors typically are; at least 1."""
    inverse_depths: Array
    depth_information: Array
    triangulated: Array
    """[N] each: how well this view alone knows the inverse depths, and what it makes of them."""
    epipolar_errors: Array
    """[N]: the squared errors at those."""
    leverages: Array
    """[N]: the variance, in sigmas squared, that the pose's own uncertainty adds to each error."""


def resect(
    rays: Rays, error_maps: Array, weights: Array, start: Exposure, prior: Prior, steps: int
) -> Resection:
    """Points with a weight of 1 or more decide what an outlier is, if there are enough of them."""
    view, inverse_depths, variances = start, rays.inverse_depths, rays.sigmas**2
    voters = weights >= 1 if (weights >= 1).sum() >= _ENOUGH_VOTERS else weights > 0
    maps, stiffness = np.ascontiguousarray(error_maps.transpose(2, 1, 0)), prior.sigmas**-2
    system = np.empty((13, 2, len(weights)))
    """The errors' Jacobians by the twelve unknowns, and last the errors."""
    for _ in range(steps):
        pose = view.pose
        baselines = (rays.origins - pose.translation) @ pose.rotation
        points = rays.directions @ pose.rotation + inverse_depths[:, None] * baselines
        points, rows = view.seen(points, inverse_depths)
        (x, y, z), (bx, by, bz) = points.T, baselines.T
        mapped = maps[0] * x + maps[1] * y + maps[2] * z
        scale = 1 / np.maximum(mapped[2], MIN_DEPTH)
        errors = mapped[:2] * scale
        dx, dy, dz = by_point = (maps[:, :2] - errors * maps[:, 2:]) * scale
        by_depth = dx * bx + dy * by + dz * bz
        system[:3] = by_point * -inverse_depths
        system[3], system[4], system[5] = dy * z - dz * y, dz * x - dx * z, dx * y - dy * x
        system[6:12] = system[:6] * rows.T
        system[12] = errors + by_depth * (rays.inverse_depths - inverse_depths)

        depth_information = by_depth[0] ** 2 + by_depth[1] ** 2
        stretch = np.sqrt(1 + variances * depth_information)
        along = system[:, 0] * by_depth[0] + system[:, 1] * by_depth[1]
        system -= along[:, None] * (by_depth * (variances / (stretch * (stretch + 1))))
        squared = system[12, 0] ** 2 + system[12, 1] ** 2
        variance = _variance(squared[voters])
        robust = weights / (variance * (1 + squared / (_KNEE * variance)) ** 2)
        products = (system[:12] * robust).reshape(12, -1) @ system.reshape(13, -1).T
        information = products[:, :12] + np.diag(stiffness)
        gaps = (prior.mean.pose.inverse() @ pose).vector, view.shutter - prior.mean.shutter
        step = -np.linalg.solve(information, products[:, 12] + stiffness * np.concatenate(gaps))
        view = Exposure(pose @ Pose.from_vector(step[:6]), view.shutter + step[6:])
        slope = step @ along[:12] + along[12]
        free = rays.inverse_depths - variances / stretch**2 * slope
        inverse_depths = np.maximum(free, 0)
        if variance * step @ information @ step < _SETTLED:
            break
    errors = system[12] + (step @ system[:12].reshape(12, -1)).reshape(2, -1)
    squared, shift = errors[0] ** 2 + errors[1] ** 2, slope / (depth_information + 1e-12)
    across = squared - shift * slope / stretch**2
    # A depth that would have to lie beyond infinity explains nothing.
    squared += depth_information * (free - inverse_depths) ** 2
    covariance, flat = np.linalg.inv(information), system[:12].reshape(12, -1)
    return Resection(
        Exposure(view.pose.normalised(), view.shutter),
        covariance,
        squared,
        _variance(squared[voters]),
        inverse_depths,
        depth_information,
        rays.inverse_depths - shift,
        across,
        np.einsum("im,im->m", covariance @ flat, flat).reshape(2, -1).max(0),
    )


def _variance(squared: Array) -> float:
    median = np.partition(squared, len(squared) // 2)[len(squared) // 2]
    return max(1.0, float(median) / _MEDIAN_SQUARE)


def _rows(points: Array) -> Array:
    """[N, 1] in focal lengths below the axis, up to 45 degrees."""
    y = points[:, 1:2]
    return np.asarray(y / np.maximum(np.maximum(points[:, 2:], np.abs(y)), MIN_DEPTH))


def _crossing(w: Array) -> Array:
    """The matrix M with p @ M = w x p."""
    x, y, z = w.tolist()
    return np.array([[0, z, -y], [-z, 0, x], [y, -x, 0]])
