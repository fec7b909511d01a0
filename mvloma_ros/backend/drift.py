"""How far a chain of links may have drifted."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from mvloma_ros.backend.graph import PoseGraph
from mvloma_ros.backend.links import doubt
from mvloma_ros.core.map import Link, Node
from mvloma_ros.core.pose import Array, Pose, cross_matrices
from mvloma_ros.core.published import Key

# Real cameras err more than their edges' covariances say.
_INFLATION = 4.0
# A calibration's bias does not average out: a share of the way, and of each turn.
_TRAVEL_BIAS = 0.02
_TURN_BIAS = 0.01
# A ratio of units that depths did not give is still held by the triangles of the graph.
_MAX_RATIO_VARIANCE = 0.05**2


@dataclass(frozen=True)
class Drift:
    """The uncertainty that steps add up to."""

    spread: Array
    """[7, 7] of a shift, a turn and a log scaling of the part's frame about its origin."""
    travel: float = 0.0
    turn: float = 0.0

    @classmethod
    def none(cls) -> "Drift":
        return cls(np.zeros((7, 7)))

    @classmethod
    def of(cls, link: Link, center: Node, neighbor: Node) -> "Drift":
        rotation, pose = neighbor.part_from_camera.rotation, link.neighbor_from_center
        to_part = np.diag([0.0] * 6 + [1.0])
        to_part[:3, :3], to_part[3:6, 3:6] = center.unit * rotation, rotation
        covariance = link.covariance.copy()
        covariance[:6, :6] *= _INFLATION
        covariance[6, 6] = min(covariance[6, 6], _MAX_RATIO_VARIANCE)
        to_origin = _about(-center.part_from_camera.translation) @ to_part
        return cls(
            to_origin @ covariance @ to_origin.T,
            center.unit * float(np.linalg.norm(pose.translation)),
            float(np.radians(pose.rotation_angle_to(Pose.identity()))),
        )

    def __add__(self, other: "Drift") -> "Drift":
        return Drift(self.spread + other.spread, self.travel + other.travel, self.turn + other.turn)

    def covariance(self, position: Array) -> Array:
        """[6, 6] of the position and the orientation of something there, on the part's axes."""
        moved = _about(position)[:6]
        bias = np.repeat([_TRAVEL_BIAS * self.travel, _TURN_BIAS * self.turn], 3)
        return moved @ self.spread @ moved.T + np.diag(bias**2 + 1e-12)

    def squared_sigmas(self, expected: Pose, found: Pose) -> float:
        error = found.difference(expected)
        return float(error @ np.linalg.solve(self.covariance(expected.translation), error))


def _about(offset: Array) -> Array:
    """[7, 7]: restates a shift, turn and scaling about one point, about a point `offset` away."""
    matrix = np.eye(7)
    matrix[:3, 3:6], matrix[:3, 6] = -cross_matrices(offset[None])[0], offset
    return matrix


class Routes:
    """The surest routes through the graph from one keyframe to the others of its part."""

    def __init__(self, graph: PoseGraph, start: Key) -> None:
        self._nodes, keys = graph.nodes, graph.parts[graph.nodes[start].part]
        self._numbers = {key: number for number, key in enumerate(keys)}
        links = graph.links(keys)
        ends = [(self._numbers[link.center], self._numbers[link.neighbor]) for link in links]
        self._links = {frozenset(pair): link for pair, link in zip(ends, links, strict=True)}
        weights = coo_array(
            ([doubt(link) for link in links], np.reshape(ends, (-1, 2)).T.astype(np.int32)),
            shape=(len(keys), len(keys)),
        )
        _, self._before = dijkstra(weights, False, self._numbers[start], return_predecessors=True)

    def drift(self, end: Key) -> Drift:
        total, number = Drift.none(), self._numbers[end]
        while (before := self._before[number]) >= 0:
            link, number = self._links[frozenset((before, number))], before
            total += Drift.of(link, self._nodes[link.center], self._nodes[link.neighbor])
        return total
