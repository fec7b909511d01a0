"""One edge's matches as rays, and their errors under a pose."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.matches import Matches
from mvloma_ros.core.pose import Array, Mask, Pose

# However sharp a match is, calibration and shutter add about this much error, in working pixels.
_SIGMA_FLOOR = 0.15
MIN_DEPTH = 1e-6


@dataclass(frozen=True)
class Observations:
    """The matches that have a ray in both cameras, most confident first.

    A centre keypoint's point lies on its ray; all error is the neighbour's. It is measured
    on a plane through the tip of the neighbour's ray: z = 1, or for a fisheye the one square to it.
    """

    matches: int
    """How many the edge has in all."""
    order: NDArray[np.int64]
    """[M] which of them these are."""
    confidence: Array
    tracks: NDArray[np.int64]
    """[M] centre keypoint indices."""
    center: Array
    """[M, 3] as `Camera.rays` gives them. A point is its ray over its inverse depth."""
    neighbor: Array
    normals: Array
    """[M, 3] of the planes. A point p of the neighbour's frame falls on p / (normal . p)."""
    whiten: Array
    """[M, 2, 3]: turns that place into its error, in multiples of the match's sigma."""
    to_row: Array
    """[M, 3]: turns that place into its image row, in focal lengths below the axis."""
    center_places: Array
    """[M, 2] in the centre's image, in focal lengths from the axis."""
    fisheye: bool
    """Whether either camera is one."""
    sigma: Array
    """[M] in working pixels."""
    focal: float
    """The neighbour's, in working pixels."""

    @classmethod
    def of(
        cls,
        matches: Matches,
        center: Camera,
        neighbor: Camera,
        pixel_size: float = 1.0,
        usable: Mask | bool = True,
    ) -> "Observations":
        """`pixel_size` is how many of the neighbour's pixels a working pixel spans."""
        ours = center.rays(matches.center_pixels)
        theirs = neighbor.rays(matches.neighbor_pixels)
        order = np.argsort(-matches.confidence, kind="stable").astype(np.int64)
        order = order[np.where(usable, np.isfinite(ours + theirs).all(1), False)[order]]
        ours, theirs = ours[order], theirs[order]
        sigma = np.hypot(matches.sigma[order] / pixel_size, _SIGMA_FLOOR, dtype=np.float64)
        jacobians = neighbor.pixel_jacobians(theirs)
        if neighbor.is_fisheye:
            rows = neighbor.places(matches.neighbor_pixels[order])[:, 1:]
            normals, to_row = theirs, rows * theirs + jacobians[:, 1] / neighbor.fy
        else:
            to_row, normals = np.eye(3)[1:, None].repeat(len(order), axis=1)
        focal = (neighbor.fx + neighbor.fy) / 2 / pixel_size
        tracks = matches.center_indices[order]
        return cls(
            len(matches),
            order,
            matches.confidence[order].astype(np.float64),
            tracks,
            ours,
            theirs,
            normals,
            jacobians / (sigma * pixel_size)[:, None, None],
            to_row,
            center.places(matches.center_pixels[order]) if center.is_fisheye else ours[:, :2],
            center.is_fisheye or neighbor.is_fisheye,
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
        return on_planes(self._whitened(points).T, self._depths(points)).T

    def triangulate(self, pose: Pose) -> tuple[Array, Array]:
        """Each match's best inverse depth in the centre, and the information of it: [M] each."""
        rotated = self.center @ pose.rotation.T
        t = pose.translation
        gap, slope = self._whitened(rotated), (self.whiten.reshape(-1, 3) @ t).reshape(-1, 2)
        steepness = np.einsum("mi,mi->m", slope, slope)
        inverse_depth = -np.einsum("mi,mi->m", gap, slope) / (steepness + 1e-30)
        depth_ratio = np.maximum(self._depths(rotated) + inverse_depth * (self.normals @ t), 0.05)
        return inverse_depth, steepness / depth_ratio**2

    def squared_errors(self, pose: Pose, inverse_depth: Array | None = None) -> Array:
        """[M] in sigmas squared. By default each point takes its best place along its ray."""
        if inverse_depth is None:
            inverse_depth = self.triangulate(pose)[0].clip(min=0)
        errors = self.errors(
            self.center @ pose.rotation.T + inverse_depth[:, None] * pose.translation
        )
        return np.einsum("mi,mi->m", errors, errors)

    def _whitened(self, points: Array) -> Array:
        return np.einsum("mij,mj->mi", self.whiten, points)

    def _depths(self, points: Array) -> Array:
        return np.einsum("mi,mi->m", self.normals, points)


def on_planes(whitened: Array, depths: Array) -> Array:
    """The errors [2, M] of points that far along their normals. Those behind are far off."""
    return np.where(depths > MIN_DEPTH, whitened, 1e3) / np.maximum(depths, MIN_DEPTH)
