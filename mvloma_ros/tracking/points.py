"""The points that the tracker follows: the map's landmarks, and corners of its own."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.frame import Grey
from mvloma_ros.core.pose import Array, Mask, Pose
from mvloma_ros.geometry.resection import Exposure, Projection, Rays
from mvloma_ros.tracking import patches

_KNOWN = 0.2
"""An inverse depth is known once its sigma is below this share of it."""


class Trust(IntEnum):
    MOVING = 0
    """It was found where a point of the still world could not be."""
    SUSPECT = 1
    """New, and among moving ones."""
    NEW = 2
    CONFIRMED = 3
    """It has agreed with the pose for a while."""
    LANDMARK = 4


@dataclass
class Points:
    """One row each. The first four fields are those of `Rays`."""

    origins: Array
    directions: Array
    inverse_depths: Array
    sigmas: Array
    measured: Mask
    """Whether the depth is a sensor's or the map's. The tracker triangulates the others."""
    patches: Grey
    axes: Array
    """[N, 3, 2]: how the direction changes along the patch's x and y."""
    pixels: Array
    """Where each was last seen."""
    flow: Array
    """Its last step, in pixels."""
    seen_ns: NDArray[np.int64]
    trust: NDArray[np.int64]
    since_ns: NDArray[np.int64]
    """When it got that trust."""

    @classmethod
    def hosted(
        cls, image: Grey, pixels: Array, lens: Camera, view: Exposure, stamp_ns: int
    ) -> "Points":
        """New ones, with no depth yet. Their directions are NaN where the lens has no ray."""
        count, stamps = len(pixels), np.full(len(pixels), stamp_ns, np.int64)
        rays = lens.rays(pixels)
        return cls(
            *view.rays(rays),
            np.zeros(count),
            np.zeros(count),
            np.zeros(count, bool),
            patches.cut(image, pixels),
            patch_axes(lens.pixel_jacobians(rays), view.pose),
            pixels.copy(),
            np.zeros((count, 2)),
            stamps,
            np.full(count, Trust.NEW, np.int64),
            stamps.copy(),
        )

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, at: NDArray[Any]) -> "Points":
        return Points(*(column[at] for column in vars(self).values()))

    def __add__(self, other: "Points") -> "Points":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Points(*map(np.concatenate, pairs))

    @property
    def known(self) -> Mask:
        return self.sigmas < _KNOWN * self.inverse_depths

    def rays(self, at: NDArray[Any] | slice = slice(None)) -> Rays:
        return Rays(self.origins[at], self.directions[at], self.inverse_depths[at], self.sigmas[at])

    def projected(self, view: Exposure, lens: Camera) -> Projection:
        return self.rays().projected(view, lens, patches.MARGIN)

    def inverse_distances(self, pose: Pose) -> Array:
        return self.inverse_depths / np.linalg.norm(self.rays().in_camera(pose), axis=1)

    def warps(self, at: NDArray[Any], view: Projection, pose: Pose) -> Array:
        """[M, 2, 2]: from an offset in that view to one in the patch."""
        return _inverses(view.jacobians[at] @ pose.rotation.T @ self.axes[at])

    def move(self, by: Pose) -> None:
        self.origins, self.directions = by.apply(self.origins), self.directions @ by.rotation.T
        self.axes = by.rotation @ self.axes


def patch_axes(jacobians: Array, pose: Pose) -> Array:
    """Of patches that are cut from a view, as if they faced it."""
    transposed = jacobians.transpose(0, 2, 1)
    return pose.rotation @ transposed @ _inverses(jacobians @ transposed)


def _inverses(matrices: Array) -> Array:
    """Of [N, 2, 2]. A singular one gives large numbers, and no error."""
    a, b, c, d = matrices.reshape(-1, 4).T
    return (np.array([d, -b, -c, a]) / (a * d - b * c + 1e-12)).T.reshape(-1, 2, 2)
