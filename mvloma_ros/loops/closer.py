"""Looking for a keyframe's place in the map, and bringing the map into line with it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np

from mvloma_ros.core.estimate import Status
from mvloma_ros.core.local_map import Similarity
from mvloma_ros.core.settings import MapSettings
from mvloma_ros.core.star import Edge, Key, Keyframe, Snapshot, Star
from mvloma_ros.core.tasks import Task
from mvloma_ros.geometry.placement import Placement, place
from mvloma_ros.loops import pose_graph
from mvloma_ros.loops.retrieval import Index
from mvloma_ros.loops.verification import judge_loops
from mvloma_ros.mapping.corrections import adopt
from mvloma_ros.mapping.culling import EARLIER_VISIT
from mvloma_ros.mapping.mapper import Mapper
from mvloma_ros.mapping.snapshots import similarity

_YOUNG_SUBMAP = 10
"""One with fewer keyframes may just have been lost: each is searched for, with more candidates."""
_ABSORBED = 0.02
"""In scene depths, radians and log scale. Bundle adjustment takes up this much by itself."""
_LARGE = 0.1
"""Likewise. A pose graph that spreads more leaves the landmarks at odds with the poses."""
_OVERLAP_SAMPLES, _OVERLAP_TRIES = 200, 8
"""Keyframes of a loaded map that are compared with the other maps, and that are then matched."""


class Matcher(Protocol):
    """The matcher's service."""

    def match(self, center: Snapshot, neighbors: Sequence[Snapshot]) -> Star: ...

    def describe(self, snapshot: Snapshot) -> Snapshot: ...


@dataclass(frozen=True)
class Loop:
    center: Keyframe
    edge: Edge
    large: bool
    """Whether the map was bent so much that it needs a global adjustment at once."""


def is_sure(edge: Edge, inliers: int) -> bool:
    """A camera that comes back to the very spot has no baseline, and needs none."""
    sure = edge.estimate.status in (Status.OK, Status.ROTATION_ONLY)
    return sure and bool(edge.estimate.inliers.sum() >= inliers)


class LoopCloser:
    def __init__(self, settings: MapSettings, mapper: Mapper, matcher: Matcher) -> None:
        self._settings, self._mapper, self._matcher = settings, mapper, matcher
        self._atlas, self.index = mapper.atlas, Index(mapper.atlas)
        self.loops: list[tuple[Key, Key]] = []
        """The centre and the neighbour of each edge that has closed one."""
        self.since_search = 0
        """Keyframes."""

    def is_due(self, number: int) -> bool:
        return self._is_young(number) or self.since_search >= self._settings.loop_interval

    def search(self, number: int) -> Task[list[Loop]]:
        atlas = self._atlas
        query = atlas.keyframes[number].snapshot if number in atlas.keyframes else None
        if not (query and (candidates := self._candidates(number, query))):
            return []
        self.since_search = 0
        star = yield partial(self._matcher.match, query, candidates)
        by_submap: dict[int, list[Edge]] = {}
        for edge in star.edges:
            if is_sure(edge, self._settings.loop_inliers) and edge.neighbor in atlas.numbers:
                submap = atlas.keyframes[atlas.numbers[edge.neighbor]].submap
                by_submap.setdefault(submap, []).append(edge)
        loops: list[Loop] = []
        # Its own submap first: a contradiction there casts doubt on the others.
        own = atlas.keyframes[number].submap if number in atlas.keyframes else None
        for submap in sorted(by_submap, key=lambda submap: submap != own):
            loops += yield from self._close(number, replace(star, edges=by_submap[submap]))
        self.loops += [(loop.center.key, loop.edge.neighbor) for loop in loops]
        return loops

    def describe_again(self, numbers: Sequence[int], space: str) -> Task[None]:
        """Bring descriptors that another model made into this `space`; a sample of them first."""
        for number in sorted(numbers, key=lambda number: -(number & -number)):
            old = (keyframe := self._atlas.keyframes.get(number)) and keyframe.snapshot
            if old and old.descriptor_space != space:
                new = yield partial(self._matcher.describe, old)
                if (keyframe := self._atlas.keyframes.get(number)) and keyframe.snapshot:
                    self._atlas.update(number, snapshot=new)
                    self.index.add(number, new)

    def join_overlaps(self, numbers: Sequence[int]) -> Task[list[Loop]]:
        """Merge those keyframes, of a map that was just loaded, with the others that they meet."""
        excluded, scores = set(numbers), []
        if len(excluded) == len(self._atlas.keyframes):
            return []
        for number in numbers[:: 1 + len(numbers) // _OVERLAP_SAMPLES]:
            query = (keyframe := self._atlas.keyframes.get(number)) and keyframe.snapshot
            if query and (alike := self.index.alike(query, excluded)):
                scores.append((alike[0][0], number))
        loops: list[Loop] = []
        for _, number in sorted(scores, reverse=True)[:_OVERLAP_TRIES]:
            loops += yield from self.search(number)
        return loops

    def _is_young(self, number: int) -> bool:
        return len(self._atlas.submaps[self._atlas.keyframes[number].submap]) <= _YOUNG_SUBMAP

    def _candidates(self, number: int, query: Snapshot) -> list[Snapshot]:
        """They must be as like the query as the least like of those that it is linked to."""
        keyframes, links = self._atlas.keyframes, self._atlas.links[number]
        young, submap = self._is_young(number), self._atlas.submaps[keyframes[number].submap]
        linked = (keyframes[other].snapshot for other in links)
        least = -1 if young else min((similarity(query, s) for s in linked if s), default=-1)
        # What is two links away is covisible, and reaches the star without a search.
        in_pass = range(number - EARLIER_VISIT + 1, number + EARLIER_VISIT)
        near = self._atlas.around(links) | (submap.keys() & in_pass)
        alike = [
            keyframes[n].snapshot for score, n in self.index.alike(query, near) if score >= least
        ]
        return list(filter(None, alike))[: self._settings.loop_candidates * (2 if young else 1)]

    def _place(self, star: Star, edges: list[Edge]) -> Placement | None:
        atlas = self._atlas
        keys = [edge.neighbor for edge in edges if edge.neighbor in atlas.numbers]
        neighbors = {key: atlas.keyframes[atlas.numbers[key]] for key in keys}
        metric = any(neighbor.submap in atlas.metric for neighbor in neighbors.values())
        return place(replace(star, edges=edges), neighbors, metric)

    def _close(self, number: int, star: Star) -> Task[list[Loop]]:
        """The star's edges all lead into one submap."""
        atlas, mapper = self._atlas, self._mapper
        found = list(filter(None, (self._place(star, [edge]) for edge in star.edges)))
        if not found or number not in atlas.keyframes:
            return []
        verdict = judge_loops(atlas, number, sorted(found, key=lambda p: p.joints[0].link.variance))
        if verdict.look_alike:
            ends = (atlas.numbers[placement.joints[0].edge.neighbor] for placement in found)
            mapper.mark_look_alikes(atlas.around([number, *ends]))
        if not (placement := self._place(star, [p.joints[0].edge for p in verdict.accepted])):
            return []
        links = {atlas.numbers[joint.edge.neighbor]: joint.link for joint in placement.joints}
        submap, correction = atlas.keyframes[next(iter(links))].submap, 0.0
        if submap != atlas.keyframes[number].submap:
            mapper.merge(number, submap, placement.center)
        elif (correction := self._correction(number, placement)) > _ABSORBED:
            before, bends = atlas.copy(), mapper.bends
            after = yield partial(pose_graph.closed, before, number, placement.center, links)
            if bends != mapper.bends or not atlas.keyframes.keys() >= {number, *links}:
                return []  # the next search will find it again
            adopt(atlas, before, after)
            mapper.bent()
        mapper.join(number, star.center, placement.joints, loop=True)
        return [Loop(star.center, joint.edge, correction > _LARGE) for joint in placement.joints]

    def _correction(self, number: int, placement: Placement) -> float:
        here, there = self._atlas.keyframes[number], placement.center
        shift, rotation = there.world_from_camera.difference(here.world_from_camera).reshape(2, 3)
        scale = Similarity.between(here, there, here.submap in self._atlas.metric).scale
        return float(np.abs([*shift / here.depth, *rotation, np.log(scale)]).max())
