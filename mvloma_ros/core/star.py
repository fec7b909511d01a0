"""What the front end gives out."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mvloma_ros.core.estimate import Estimate
from mvloma_ros.core.frame import Frame
from mvloma_ros.core.matches import Matches
from mvloma_ros.core.pose import Array


@dataclass(frozen=True)
class Keyframe:
    id: int
    """Never repeats within a run."""
    frame: Frame
    keypoints: NDArray[np.float32]
    """[K, 2] pixels. Their indices hold for the keyframe's life."""


@dataclass(frozen=True)
class Edge:
    neighbor: Keyframe
    matches: Matches
    estimate: Estimate


@dataclass(frozen=True)
class StageTimes:
    """Milliseconds."""

    features: float
    matching: float
    poses: float


@dataclass(frozen=True)
class Star:
    run_id: int
    """Changes at a reset or a backward jump in time. No edge spans two runs."""
    center: Keyframe
    edges: list[Edge]
    inverse_depths: Array
    """[K] of the centre's keypoints, along z, at the star's scale; NaN where unknown."""
    times: StageTimes
    unexplained: int = 0
    """How many edges lost their status because the picture as a whole contradicts their pose."""
    misregistered: bool = False
    """Whether the depth image was set aside, since it disagrees with the triangulated depths."""
