"""The correspondences of one edge."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

TYPICAL_SIGMA = 0.5
"""Pixels, for matches that were stored without theirs."""


@dataclass(frozen=True)
class Matches:
    """Pixels are those of the images as given, with the first pixel's centre at (0, 0)."""

    center_indices: NDArray[np.int64]
    """[M] keypoints of the centre. Equal indices on several edges of a star are a track."""
    neighbor_indices: NDArray[np.int64]
    """[M] keypoints of the neighbour."""
    center_pixels: NDArray[np.float32]
    """[M, 2] the centre's keypoints."""
    neighbor_pixels: NDArray[np.float32]
    """[M, 2] where those lie in the neighbour: within a few pixels of its own keypoints."""
    confidence: NDArray[np.float32]
    """[M] in 0..1."""
    sigma: NDArray[np.float32]
    """[M] the expected error of `neighbor_pixels` along one axis."""

    def __len__(self) -> int:
        return len(self.confidence)

    @classmethod
    def empty(cls) -> "Matches":
        indices, pixels = np.empty(0, np.int64), np.empty((0, 2), np.float32)
        return cls(indices, indices, pixels, pixels, pixels[:, 0], pixels[:, 0])
