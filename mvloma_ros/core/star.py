"""What the front end gives out. A subscriber to its messages gets the same types back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.estimate import Estimate
from mvloma_ros.core.frame import Frame
from mvloma_ros.core.matches import Matches
from mvloma_ros.core.pose import Array


class Key(NamedTuple):
    """Names a keyframe across runs."""

    run_id: int
    """Changes at a reset or a backward jump in time."""
    id: int
    """Never repeats within a run."""


@dataclass(frozen=True)
class Keyframe:
    key: Key
    stamp_ns: int
    frame_id: str
    camera: Camera
    keypoints: NDArray[np.float32]
    """[K, 2] pixels. Their indices hold for the keyframe's life."""
    inverse_depths: NDArray[np.float32]
    """[K] along z, at its star's scale; NaN where unknown."""
    metric: bool
    """Whether that scale is metres."""
    sensed: NDArray[np.float32]
    """[K] inverse depths from the depth image alone; NaN where it has none."""

    def points(self) -> Array:
        """[K, 3] in the optical frame; NaN where unknown."""
        points, known = np.full((len(self.keypoints), 3), np.nan), self.inverse_depths > 0
        points[known] = self.camera.unproject(self.keypoints[known])
        return points / self.inverse_depths[:, None]


@dataclass(frozen=True)
class Edge:
    neighbor: Key
    neighbor_stamp_ns: int
    matches: Matches
    estimate: Estimate


@dataclass(frozen=True)
class StageTimes:
    """Milliseconds."""

    features: float = 0.0
    matching: float = 0.0
    poses: float = 0.0


@dataclass(frozen=True)
class Star:
    center: Keyframe
    edges: list[Edge]
    """Those to the centre's own run come first."""
    times: StageTimes = StageTimes()
    frames: Sequence[Frame] = ()
    """The centre's, then each neighbour's. Messages do not carry this field or the next two."""
    unexplained: int = 0
    """How many edges lost their status because the picture as a whole contradicts their pose."""
    misregistered: bool = False
    """Whether the depth image was set aside, since it disagrees with the triangulated depths."""

    @property
    def edges_in_run(self) -> list[Edge]:
        return [edge for edge in self.edges if edge.neighbor.run_id == self.center.key.run_id]


@dataclass(frozen=True)
class Snapshot:
    """All it takes to find a keyframe again, and to match it after it has left the window."""

    keyframe: Keyframe
    descriptor: NDArray[np.float32]
    """At unit length. The dot product of two is large if they show one place."""
    descriptor_space: str
    """Descriptors compare only where this is equal. It changes with the model."""
    jpeg: NDArray[np.uint8]
    seeing_since: int = 0
    """The id of the first keyframe after the camera was last blind or silent."""

    @property
    def nbytes(self) -> int:
        keyframe = self.keyframe
        arrays = keyframe.keypoints, keyframe.inverse_depths, keyframe.sensed
        return sum(array.nbytes for array in (self.jpeg, self.descriptor, *arrays))
