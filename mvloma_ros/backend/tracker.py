"""Visual odometry: stars chained into one trajectory, by optimising the newest keyframes."""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from mvloma_ros.backend.drift import Drift
from mvloma_ros.backend.graph import PoseGraph
from mvloma_ros.backend.links import links_of
from mvloma_ros.core.camera import Camera
from mvloma_ros.core.estimate import UNKNOWN_VARIANCE
from mvloma_ros.core.map import Link, Node
from mvloma_ros.core.pose import Array, Pose
from mvloma_ros.core.published import Key, PublishedKeyframe, PublishedStar

_REMEMBERED = 128
"""Keyframes: twice the matcher's largest window."""
_UNKNOWN = Drift(np.diag([UNKNOWN_VARIANCE] * 3 + [np.pi**2] * 3 + [0.0]))


class State(str, Enum):
    LOST = "lost"
    TRACKING = "tracking"
    WEAK = "weak"
    """Only `rotation_only` and `ambiguous` edges hold the keyframe."""


@dataclass(frozen=True)
class Step:
    """The motion from an earlier keyframe."""

    start: Node
    drift: Drift


@dataclass(frozen=True)
class Fix:
    """Where a keyframe is. Once lost, the next part starts at the last known pose."""

    state: State
    node: Node
    metric: bool
    drift: Drift
    """Since the start; without bound after a loss."""
    step: Step | None
    points: Array
    """[N, 3] in the part's frame."""


class Tracker:
    def __init__(self) -> None:
        self.graph = PoseGraph()
        self._keyframes: dict[Key, PublishedKeyframe] = {}
        self._drifts: dict[Key, Drift] = {}
        self._part: int | None = None
        self._lost = False

    def add(self, star: PublishedStar, camera: Camera | None) -> Fix | None:
        """Without the `camera` there are no points. A star heard before gives None."""
        key, points = star.center.key, star.center.points(camera)
        if key in self.graph.nodes:
            return None
        links = links_of(star, points, self._keyframes)
        self.graph.add_star(star, links, keep=self._part)
        self._keyframes[key], node = star.center, self.graph.nodes[key]
        # A new run, or a gap in the messages, also breaks the chain.
        self._lost = not links or (not self._lost and self._part not in (None, node.part))
        state = State.TRACKING if any(link.trusted for link in links) else State.WEAK
        drift, step = self._drift(links)
        if not self._lost:
            self._part, self._drifts[key] = node.part, drift
        while len(self.graph.nodes) > _REMEMBERED:
            forgotten = self.graph.forget_oldest()
            self._keyframes.pop(forgotten, None)
            self._drifts.pop(forgotten, None)
        placed = node.part_from_camera.apply(node.unit * points[np.isfinite(points).all(1)])
        metric = self.graph.is_metric(node.part)
        return Fix(State.LOST if self._lost else state, node, metric, drift, step, placed)

    def _drift(self, links: list[Link]) -> tuple[Drift, Step | None]:
        if not links:
            return _UNKNOWN, None
        link = max(links, key=lambda link: (link.neighbor in self._drifts, link.trusted))
        center, neighbor = self.graph.nodes[link.center], self.graph.nodes[link.neighbor]
        step = Step(neighbor, Drift.of(link, center, neighbor))
        before = self._drifts.get(link.neighbor, Drift.none() if self._part is None else _UNKNOWN)
        return before + step.drift, step


def twist(fix: Fix, camera_from_body: Pose) -> tuple[Array, Array]:
    """The body's mean velocity over the last step, linear and angular on its own axes: [6], and
    its covariance."""
    assert fix.step is not None
    start, end = (node.part_from_camera @ camera_from_body for node in (fix.step.start, fix.node))
    seconds = (fix.node.stamp_ns - fix.step.start.stamp_ns) / 1e9
    to_body = np.kron(np.eye(2), end.rotation.T) / seconds
    change = end.difference(start)
    return to_body @ change, to_body @ fix.step.drift.covariance(end.translation) @ to_body.T
