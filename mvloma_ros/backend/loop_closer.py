"""The map: every keyframe in one graph, bent into shape by the places that are seen again."""

import logging
import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import islice
from typing import Protocol

import numpy as np

from mvloma_ros.backend.graph import PoseGraph
from mvloma_ros.backend.links import doubt, links_of
from mvloma_ros.backend.places import Places, similarity, size_of
from mvloma_ros.backend.verification import judge_loops
from mvloma_ros.core.errors import InputError
from mvloma_ros.core.estimate import Scale, Status
from mvloma_ros.core.map import Link, Map, Sightings
from mvloma_ros.core.published import Key, PublishedKeyframe, PublishedStar, Snapshot
from mvloma_ros.core.settings import MapSettings

logger = logging.getLogger(__name__)

# Keyframes this close in a run are the matcher's window's business.
_MIN_GAP = 12
# A part of fewer keyframes is searched for at each of them, and with more candidates.
_YOUNG_PART = 10
_SETTLE_SHARE = 0.1
"""After loops, the part is optimised whole once it has grown by this share."""
_SIGHTED_POINTS = 200


class Matcher(Protocol):
    """The matcher's service."""

    def match(self, center: Snapshot, neighbors: Sequence[Snapshot]) -> PublishedStar: ...

    def describe(self, snapshot: Snapshot) -> Snapshot: ...


class LoopCloser:
    def __init__(self, settings: MapSettings) -> None:
        self.settings, self.graph = settings, PoseGraph()
        self.places = Places(settings.map_memory * 2**20)
        self.loops: list[Link] = []
        self.loaded: set[Key] = set()
        self._home: Key | None = None
        self._seeing_since = Key(0, 0)
        self._sightings: dict[Key, Sightings] = {}
        self._look_alikes: set[Key] = set()
        self._since_search = self._since_settled = 0
        self._unsettled: set[Key] = set()

    def load(self, saved: Map) -> None:
        """Add a saved map. What is here already stays, and joins it where a place is recognised."""
        if not saved.nodes:
            raise InputError("the map is empty")
        if not self.graph.nodes.keys().isdisjoint(saved.nodes):
            raise InputError("the map's keyframes are here already; restart to load it afresh")
        needed = math.ceil(sum(map(size_of, saved.snapshots.values())) / 2**20)
        if needed > self.settings.map_memory:
            raise InputError(f"the map needs {needed} MiB; raise map_memory to open it whole")
        ours, sizes = self.map(), Counter(node.part for node in saved.nodes.values())
        # Of two parts that merge, the lower number keeps its frame.
        ranks = {part: rank for rank, (part, _) in enumerate(sizes.most_common())}
        nodes = {key: replace(n, part=ranks[n.part]) for key, n in saved.nodes.items()}
        nodes |= {key: replace(n, part=n.part + len(ranks)) for key, n in ours.nodes.items()}
        origin, self.graph = self.graph.origin, PoseGraph(nodes, saved.links + ours.links)
        self.graph.origin, self._home = origin, next(iter(self.graph.parts[0]))
        snapshots = saved.snapshots | ours.snapshots
        self.places = Places(self.settings.map_memory * 2**20, snapshots.values())
        self.loops += [link for link in saved.links if link.loop]
        self.loaded |= saved.nodes.keys()
        self._sightings |= saved.sightings
        self._look_alikes |= saved.look_alikes
        self._since_search = self.settings.loop_interval

    def is_home(self, part: int) -> bool:
        """Whether that part's frame is the map's: a loaded map's largest part, or else ours."""
        if self._home:
            return part == self.graph.nodes[self._home].part
        return len(self.graph.parts[part]) == max(map(len, self.graph.parts.values()))

    def add(self, star: PublishedStar, snapshot: Snapshot | None) -> bool:
        """Without its `snapshot` a keyframe is placed, but never recognised. False if known."""
        key = star.center.key
        if key in self.graph.nodes:
            return False
        if snapshot:  # with no edge to place them, only it has the depth image's depths
            star = replace(star, center=snapshot.keyframe)
            self._seeing_since = Key(key.run_id, snapshot.seeing_since)
        links = self._links(star, snapshot)
        # While it was blind, the camera may have moved on to a place that looks the same.
        across = {link.neighbor for link in links if link.neighbor < self._seeing_since}
        if self._seeing_since.run_id == key.run_id and self._around(across) & self._look_alikes:
            self._look_alikes |= across | {key}
            links = [link for link in links if link.neighbor not in across]
        self.graph.add_star(star, links)
        self._since_search += 1
        self._since_settled += 1
        self._unsettled.add(key)
        if snapshot:
            self._sightings[key] = _sightings(star)
            for dropped in self.places.add(snapshot):
                self._sightings.pop(dropped, None)
        return True

    def search(self, key: Key, matcher: Matcher) -> list[Link]:
        """Look for the newest keyframe's place in the map, if it is time to, and close the loop."""
        query, part = self.places.snapshots.get(key), self.graph.nodes[key].part
        young = len(self.graph.parts[part]) <= _YOUNG_PART
        if query is None or not (young or self._since_search >= self.settings.loop_interval):
            return []
        self.places.redescribe(query.descriptor_space, matcher.describe)
        candidates = self._candidates(query, young)
        if not candidates:
            return []
        self._since_search = 0
        star = matcher.match(query, [self.places.snapshots[other] for other in candidates])
        sure = [e for e in star.edges if len(e.center_indices) >= self.settings.loop_inliers]
        sure = [
            e for e in sure if e.estimate.status is Status.OK and e.estimate.scale is not Scale.UNIT
        ]
        links = sorted(self._links(replace(star, edges=sure), query), key=doubt)
        return self._close([replace(link, loop=True) for link in links], star.center)

    def map(self) -> Map:
        """With every part that has changed optimised as a whole, or else as it stands."""
        for part in sorted({self.graph.nodes[key].part for key in self._unsettled}):
            try:
                self.graph.settle(part)
            except Exception:  # a failure in GTSAM must not cost the map
                logger.exception("The final optimisation failed; poses stay as they were tracked")
        self._unsettled.clear()
        return Map(
            dict(self.graph.nodes),
            self.graph.links(self.graph.nodes),
            dict(self.places.snapshots),
            dict(self._sightings),
            set(self._look_alikes),
        )

    def _links(self, star: PublishedStar, snapshot: Snapshot | None) -> list[Link]:
        known = (self.places.snapshots.get(edge.neighbor) for edge in star.edges)
        neighbors = {other.keyframe.key: other.keyframe for other in known if other}
        return links_of(star, star.center.points(snapshot.camera if snapshot else None), neighbors)

    def _around(self, keys: Collection[Key]) -> set[Key]:
        """Those keyframes, and the ones linked to them."""
        return {*keys, *(end for x in self.graph.links(keys) for end in (x.center, x.neighbor))}

    def _candidates(self, query: Snapshot, young: bool) -> list[Key]:
        """They must be as like the query as the least like of those that it is linked to."""
        key, snapshots = query.keyframe.key, self.places.snapshots
        linked = [link.neighbor for link in self.graph.links([key])]
        scores = [similarity(query, snapshots[other]) for other in linked if other in snapshots]
        part = self.graph.parts[self.graph.nodes[key].part]
        near = {*linked, *(Key(key.run_id, key.id - back) for back in range(_MIN_GAP))}
        alike = self.places.alike(query, -1 if young else min(scores, default=-1))
        far = (other for other in alike if not (other in part and other in near))
        return list(islice(far, self.settings.loop_candidates * (2 if young else 1)))

    def _close(self, links: list[Link], center: PublishedKeyframe) -> list[Link]:
        known = center.inverse_depths[center.inverse_depths > 0]
        depth = 1 / float(np.median(known)) if len(known) else 1.0
        by_part: dict[int, list[Link]] = {}
        for link in links:
            by_part.setdefault(self.graph.nodes[link.neighbor].part, []).append(link)
        closed = []
        # Its own part first: a contradiction there casts doubt on the others.
        own = self.graph.nodes[center.key].part
        for part in sorted(by_part, key=lambda part: part != own):
            verdict = judge_loops(self.graph, by_part[part], depth, self._look_alikes)
            if verdict.contradicted:
                ends = [center.key, *(link.neighbor for link in by_part[part])]
                self._look_alikes |= self._around(ends)
            self.graph.add_links(verdict.accepted, bend=verdict.bends)
            closed += verdict.accepted
        part = self.graph.nodes[center.key].part
        if closed and self._since_settled > _SETTLE_SHARE * len(self.graph.parts[part]):
            self.graph.settle(part)
            self._since_settled = 0
        self.loops += closed
        return closed


def _sightings(star: PublishedStar) -> Sightings:
    """Of the points that the most `ok` edges saw."""
    edges = [edge for edge in star.edges if edge.estimate.status is Status.OK]
    indices = np.concatenate([np.empty(0, np.uint32), *(edge.center_indices for edge in edges)])
    pixels = np.concatenate([np.empty((0, 2), np.float32), *(e.neighbor_pixels for e in edges)])
    neighbors = np.repeat(
        np.array([edge.neighbor.id for edge in edges], np.uint64),
        np.array([len(edge.center_indices) for edge in edges], int),
    )
    placed = star.center.inverse_depths > 0
    views = np.bincount(indices, minlength=len(placed)) * placed
    kept = np.isin(indices, np.argsort(-views, kind="stable")[:_SIGHTED_POINTS]) & placed[indices]
    return Sightings(indices[kept], neighbors[kept], pixels[kept])
