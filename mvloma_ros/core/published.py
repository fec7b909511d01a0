"""What the matcher's messages tell other processes. The back end works from these alone."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.estimate import Estimate
from mvloma_ros.core.pose import Array


class Key(NamedTuple):
    """Names a keyframe across runs."""

    run_id: int
    id: int


@dataclass(frozen=True)
class PublishedEdge:
    """Its arrays hold the inliers only."""

    neighbor: Key
    stamp_ns: int
    estimate: Estimate
    center_indices: NDArray[np.uint32]
    neighbor_indices: NDArray[np.uint32]
    neighbor_pixels: NDArray[np.float32]


@dataclass(frozen=True)
class PublishedKeyframe:
    key: Key
    stamp_ns: int
    frame_id: str
    keypoints: NDArray[np.float32]
    """[K, 2] pixels."""
    inverse_depths: NDArray[np.float32]
    """[K] along z, at the star's scale; NaN where unknown."""
    metric: bool

    def points(self, camera: Camera | None) -> Array:
        """[K, 3] in the optical frame; NaN where unknown."""
        if camera is None:
            return np.full((len(self.keypoints), 3), np.nan)
        return camera.unproject(self.keypoints) / self.inverse_depths[:, None]


@dataclass(frozen=True)
class PublishedStar:
    center: PublishedKeyframe
    edges: list[PublishedEdge]


@dataclass(frozen=True)
class Snapshot:
    """All it takes to find a keyframe again, and to match it after it has left the window."""

    keyframe: PublishedKeyframe
    camera: Camera
    descriptor: NDArray[np.float32]
    """At unit length. The dot product of two is large if they show one place."""
    descriptor_space: str
    """Descriptors compare only where this is equal. It changes with the model."""
    jpeg: NDArray[np.uint8]
    seeing_since: int = 0
    """The id of the first keyframe after the camera was last blind or silent."""
