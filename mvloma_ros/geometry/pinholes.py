"""An edge's matches as two pinhole cameras would see them, which is all that PoseLib takes.

A fisheye's matches can lie anywhere, so its pinholes turn to face most of them.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from mvloma_ros.core.pose import Array, Mask, Pose, directions
from mvloma_ros.geometry.observations import Observations

# Cosines from a pinhole's axis: of the rays that it keeps, and of those that it hardly stretches.
_KEPT = 0.2
_SHARP = 0.5
_AXES_TRIED = 24


@dataclass(frozen=True)
class Pinholes:
    kept: NDArray[np.intp]
    """[N] the observations that both see."""
    center: Array
    """[N, 2] on the plane z = 1."""
    neighbor: Array
    from_center: Pose
    """The rotation from the camera to its pinhole."""
    from_neighbor: Pose

    @classmethod
    def of(
        cls, edge: Observations, use: slice | Mask = slice(None), most: int | None = None
    ) -> "Pinholes":
        """Of the observations to `use`, evenly thinned to at `most` that many."""
        chosen = np.arange(len(edge))[use]
        ours, theirs = edge.center[chosen], edge.neighbor[chosen]
        from_center = from_neighbor = Pose.identity()
        if edge.fisheye and len(chosen):
            ours, theirs = directions(ours), directions(theirs)
            axes = ours[:: len(ours) // _AXES_TRIED + 1]
            weights = (axes @ ours.T - _SHARP).clip(min=0) * edge.confidence[chosen]
            crowd = weights[weights.sum(1).argmax()] + 1e-12
            from_center, from_neighbor = _facing(crowd @ ours), _facing(crowd @ theirs)
            ours, theirs = from_center.apply(ours), from_neighbor.apply(theirs)
            seen = np.minimum(ours[:, 2], theirs[:, 2]) > _KEPT
            chosen, ours, theirs = chosen[seen], ours[seen], theirs[seen]
        step = len(chosen) // most + 1 if most else 1
        center, neighbor = (rays[::step, :2] / rays[::step, 2:] for rays in (ours, theirs))
        return cls(chosen[::step], center, neighbor, from_center, from_neighbor)

    def between_cameras(self, pose: Pose) -> Pose:
        """`neighbor_from_center`, from that of the pinholes."""
        return self.from_neighbor.inverse() @ pose @ self.from_center

    def between_pinholes(self, pose: Pose) -> Pose:
        return self.from_neighbor @ pose @ self.from_center.inverse()


def _facing(axis: Array) -> Pose:
    return Pose(Rotation.align_vectors([0, 0, 1], axis)[0].as_matrix(), np.zeros(3))
