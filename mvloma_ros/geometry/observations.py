"""One edge's matches as rays, and their errors under a pose."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mvloma_ros.geometry.camera import Camera
from mvloma_ros.geometry.pose import Array, Mask, Pose
from mvloma_ros.matches import Matches

# However sharp a match is, calibration and shutter add about this much error, in working pixels.
_SIGMA_FLOOR = 0.15


@dataclass(frozen=True)
class Observations:
    """The matches that have a ray in both cameras, most confident first.

    A centre keypoint's point lies on its ray; all error is the neighbour's.
    """

    matches: int
    """How many the edge has in all."""
    order: NDArray[np.int64]
    """[M] which of them these are."""
    confidence: Array
    tracks: NDArray[np.int64]
    """[M] centre keypoint indices."""
    center: Array
    """[M, 3] rays (x, y, 1)."""
    neighbor: Array
    """[M, 3] rays (x, y, 1)."""
    whiten: Array
    """[M, 2, 2]: turns a change of the neighbour's (x, y) into multiples of the match's sigma."""
    sigma: Array
    """[M] in working pixels."""
    focal: float
    """The neighbour's, in working pixels."""

    @classmethod
    def of(
        cls, matches: Matches, center: Camera, neighbor: Camera, pixel_size: float = 1.0
    ) -> "Observations":
        """`pixel_size` is how many of the neighbour's pixels a working pixel spans."""
        ours = center.unproject(matches.center_pixels)
        theirs = neighbor.unproject(matches.neighbor_pixels)
        order = np.argsort(-matches.confidence, kind="stable").astype(np.int64)
        order = order[np.isfinite(ours + theirs)[order].all(1)]
        sigma = np.hypot(matches.sigma[order] / pixel_size, _SIGMA_FLOOR, dtype=np.float64)
        whiten = neighbor.pixel_jacobians(theirs[order]) / (sigma * pixel_size)[:, None, None]
        focal = (neighbor.fx + neighbor.fy) / 2 / pixel_size
        tracks = matches.center_indices[order]
        return cls(
            len(matches),
            order,
            matches.confidence[order].astype(np.float64),
            tracks,
            ours[order],
            theirs[order],
            whiten,
            sigma,
            focal,
        )

    def __len__(self) -> int:
        return len(self.tracks)

    def expand(self, inliers: Mask) -> Mask:
        """From a flag for each observation to one for each of the edge's matches."""
        flags = np.zeros(self.matches, bool)
        flags[self.order] = inliers
        return flags

    def errors(self, points: Array) -> Array:
        """Points [M, 3] of the neighbour's frame -> their reprojection errors [M, 2], in sigmas."""
        return self._whitened(
            points[:, :2] / np.maximum(points[:, 2:], 1e-6) - self.neighbor[:, :2]
        )

    def triangulate(self, pose: Pose) -> tuple[Array, Array]:
        """Each match's best inverse depth in the centre, and the information of it: [M] each."""
        turned = self.center @ pose.rotation.T
        x, t = self.neighbor[:, :2], pose.translation
        gap = self._whitened(turned[:, :2] - x * turned[:, 2:])
        slope = self._whitened(t[:2] - x * t[2])
        steepness = np.einsum("mi,mi->m", slope, slope)
        inverse_depth = -np.einsum("mi,mi->m", gap, slope) / (steepness + 1e-30)
        depth_ratio = np.maximum(turned[:, 2] + inverse_depth * t[2], 0.05)
        return inverse_depth, steepness / depth_ratio**2

    def squared_errors(self, pose: Pose, inverse_depth: Array | None = None) -> Array:
        """[M] in sigmas squared. By default each point takes its best place along its ray."""
        if inverse_depth is None:
            inverse_depth = self.triangulate(pose)[0].clip(min=0)
        errors = self.errors(
            self.center @ pose.rotation.T + inverse_depth[:, None] * pose.translation
        )
        return np.einsum("mi,mi->m", errors, errors)

    def _whitened(self, change: Array) -> Array:
        return self.whiten[:, :, 0] * change[:, :1] + self.whiten[:, :, 1] * change[:, 1:]
