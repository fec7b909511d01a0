"""Which verified edges are true loops. Two places can look the same, down to their geometry."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mvloma_ros.backend.drift import Drift, Routes
from mvloma_ros.backend.graph import PoseGraph, predicted
from mvloma_ros.core.map import Link
from mvloma_ros.core.pose import Pose
from mvloma_ros.core.published import Key

_GATE = 36.0
"""In sigmas squared, on six axes."""
# A correction this small, in scene depths and in degrees, cannot mean another place.
_SMALL_SHIFT = 0.1
_SMALL_TURN = 5.0
_MIN_AGREEING = 2


@dataclass(frozen=True)
class Verdict:
    accepted: list[Link]
    contradicted: list[Link]
    """They join places that the graph knows to lie apart."""
    bends: bool = False
    """Whether the accepted ones ask for more than a small correction."""


def judge_loops(
    graph: PoseGraph, links: Sequence[Link], depth: float, look_alikes: Collection[Key]
) -> Verdict:
    """`links` go from one centre into one part, surest first. `depth` is in the centre's unit.

    Within the centre's own part, a link must ask for no more than the route between its ends can
    have drifted. Into another part, the links must agree with each other in the same way. Beyond a
    small correction it takes two links, none contradicted, and no known look-alike.
    """
    center, first = graph.nodes[links[0].center], links[0]
    start, known = first.center, Drift.none()
    if joins := center.part != graph.nodes[first.neighbor].part:
        pose, unit = predicted(first, graph.nodes[first.neighbor])
        center = replace(center, part_from_camera=pose, unit=unit)
        start, known = first.neighbor, Drift.of(first, center, graph.nodes[first.neighbor])
    small: list[Link] = []
    contradicted: list[Link] = []
    routes: Routes | None = None
    for link in links:
        neighbor = graph.nodes[link.neighbor]
        expected, found = center.part_from_camera, predicted(link, neighbor)[0]
        if _is_small(expected, found, depth * center.unit):
            small.append(link)
            continue
        routes = routes or Routes(graph, start)
        drift = known + routes.drift(link.neighbor) + Drift.of(link, center, neighbor)
        if drift.squared_sigmas(expected, found) > _GATE:
            contradicted.append(link)
    if small and not joins:
        return Verdict(small, contradicted)
    pose, unit = predicted(first, graph.nodes[first.neighbor])
    agreeing = [
        link
        for link in links
        if _is_small(pose, predicted(link, graph.nodes[link.neighbor])[0], depth * unit)
    ]
    doubtful = any(key in look_alikes for link in links for key in (link.center, link.neighbor))
    if contradicted or doubtful or len(agreeing) < max(_MIN_AGREEING, len(links)):
        return Verdict([], contradicted)
    return Verdict(agreeing, [], bends=not joins)


def _is_small(expected: Pose, found: Pose, depth: float) -> bool:
    shift = np.linalg.norm(found.translation - expected.translation)
    return bool(shift < _SMALL_SHIFT * depth and found.rotation_angle_to(expected) < _SMALL_TURN)
