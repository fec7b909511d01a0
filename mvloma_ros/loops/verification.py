"""Which verified edges are true loops. Two places can look the same, down to their geometry."""

import heapq
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from mvloma_ros.core.local_map import Placed, Similarity
from mvloma_ros.core.map import Map
from mvloma_ros.core.pose import Pose
from mvloma_ros.geometry.drift import Drift
from mvloma_ros.geometry.placement import Placement, are_near

_GATE = 36.0
"""In sigmas squared, on seven axes. Chance exceeds it once in 100,000 times."""
MIN_AGREEING = 2
"""One edge can be wrong with confidence. Two rarely are in the same way."""
ELSEWHERE = 0.3
"""In scene depths and in radians. An edge that is off by less is a poor edge of the same place."""


@dataclass(frozen=True)
class Verdict:
    accepted: list[Placement]
    look_alike: bool
    """Whether some edge joins places that the map knows to lie apart."""


def judge_loops(atlas: Map, number: int, found: Sequence[Placement]) -> Verdict:
    """Each placement is that of keyframe `number` by one edge, all in one submap, surest first.

    Within the keyframe's own submap, an edge must ask for no more than the route between its ends
    can have drifted. Into another, the edges must agree with each other in the same way. Beyond a
    small correction it takes two edges, none contradicted, and no known look-alike.
    """
    ends = [atlas.numbers[placement.joints[0].edge.neighbor] for placement in found]
    center: Placed = atlas.keyframes[number]
    submap, start, known = atlas.keyframes[ends[0]].submap, number, Drift.none()
    if joins := submap != atlas.keyframes[number].submap:
        center, start = found[0].center, ends[0]
        known = Drift.of(found[0].joints[0].link, center, atlas.keyframes[start])
    small = [placement for placement in found if _agree(center, placement.center)]
    far = {end: p for end, p in zip(ends, found, strict=True) if not _agree(center, p.center)}
    contradicted = look_alike = False
    for end, drift in _drifts(atlas, start, far).items():
        there, link = far[end].center, far[end].joints[0].link
        drift = known + drift + Drift.of(link, there, atlas.keyframes[end])
        scale = Similarity.between(center, there, submap in atlas.metric).scale
        poses = center.world_from_camera, there.world_from_camera
        if drift.squared_sigmas(*poses, float(np.log(scale))) > _GATE:
            gap = Pose.difference(*poses).reshape(2, 3) / [[center.depth], [1]]
            contradicted = True
            look_alike |= bool(np.linalg.norm(gap, axis=1).max() > ELSEWHERE)
    if small and not joins:
        return Verdict(small, look_alike)
    agreeing = [placement for placement in found if _agree(found[0].center, placement.center)]
    uncertain = any(atlas.keyframes[end].look_alike for end in (number, *ends))
    if contradicted or uncertain or len(agreeing) < max(MIN_AGREEING, len(found)):
        return Verdict([], look_alike)
    return Verdict(agreeing, False)


def _agree(first: Placed, second: Placed) -> bool:
    return are_near(first.world_from_camera, second.world_from_camera, first.depth)


def _drifts(atlas: Map, start: int, ends: Collection[int]) -> dict[int, Drift]:
    """Along the surest routes. Dijkstra's search is cut short, since a map can be large."""
    before: dict[int, int] = {}
    waiting, missing = [(0.0, start, start)], set(ends)
    while waiting and missing:
        variance, number, source = heapq.heappop(waiting)
        if number not in before:
            before[number] = source
            missing.discard(number)
            for other, link in atlas.links[number].items():
                if other not in before:
                    heapq.heappush(waiting, (variance + link.variance, other, number))
    drifts = dict.fromkeys(ends, Drift.none())
    for end in ends:
        number = end
        while (source := before[number]) != number:
            link = atlas.links[number][source]
            drifts[end] += Drift.of(link, atlas.keyframes[number], atlas.keyframes[source])
            number = source
    return drifts
