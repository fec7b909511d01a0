"""What the back end knows: keyframes placed in a frame, and the links that hold them there."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from mvloma_ros.core.pose import Array, Pose
from mvloma_ros.core.published import Key, Snapshot


@dataclass(frozen=True)
class Node:
    """A placed keyframe."""

    stamp_ns: int
    part: int
    """Keyframes that links connect are one part, and each part has a frame of its own."""
    part_from_camera: Pose
    unit: float
    """The length, in the part's frame, of a translation of 1 in this keyframe's star."""
    metric: bool
    """Whether its star is in metres. The whole part then is, and `unit` is 1."""


@dataclass(frozen=True)
class Link:
    """An edge as a constraint."""

    center: Key
    neighbor: Key
    neighbor_from_center: Pose
    """In the unit of the centre's star."""
    ratio: float
    """The centre's unit over the neighbour's."""
    covariance: Array
    """[7, 7] of (dt, dtheta, d log ratio), as an edge's."""
    trusted: bool
    """Whether the edge was `ok`."""
    loop: bool = False


@dataclass(frozen=True)
class Sightings:
    """Where other keyframes saw some of a keyframe's points: one row for each sighting."""

    indices: NDArray[np.uint32]
    """[N] of its keypoints."""
    neighbors: NDArray[np.uint64]
    """[N] ids, in its own run."""
    pixels: NDArray[np.float32]
    """[N, 2]."""


@dataclass(frozen=True)
class Map:
    nodes: dict[Key, Node] = field(default_factory=dict)
    links: list[Link] = field(default_factory=list)
    snapshots: dict[Key, Snapshot] = field(default_factory=dict)
    """Of the keyframes that can still be matched."""
    sightings: dict[Key, Sightings] = field(default_factory=dict)
    look_alikes: set[Key] = field(default_factory=set)
    """Keyframes known to resemble some other place."""

    def trajectories(self) -> list[list[Key]]:
        """The keyframes of each run in each part, in order; the longest first."""
        found: dict[tuple[int, int], list[Key]] = {}
        for key in sorted(self.nodes):
            found.setdefault((self.nodes[key].part, key.run_id), []).append(key)
        return sorted((keys for keys in found.values() if len(keys) > 1), key=len, reverse=True)

    def stamped_poses(self, keys: list[Key]) -> list[tuple[int, Pose]]:
        return [(self.nodes[key].stamp_ns, self.nodes[key].part_from_camera) for key in keys]
