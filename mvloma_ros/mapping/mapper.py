"""The mapper: each star becomes a keyframe and its observations, and a window is adjusted."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from mvloma_ros.core.limits import MAX_VIEWS
from mvloma_ros.core.local_map import LocalMap, Placed, Similarity, typical_depth
from mvloma_ros.core.map import OBSERVATION, Map, MapKeyframe
from mvloma_ros.core.pose import BODY_FROM_OPTICAL
from mvloma_ros.core.settings import MapSettings
from mvloma_ros.core.star import Key, Keyframe, Snapshot, Star
from mvloma_ros.geometry.placement import Joint, Placement, best_edge, place
from mvloma_ros.mapping import corrections, culling
from mvloma_ros.mapping.adjustment import Adjustment
from mvloma_ros.mapping.association import associate
from mvloma_ros.mapping.covisibility import covisible, placed_landmarks
from mvloma_ros.mapping.snapshots import SnapshotBudget

_WINDOW = 6
"""How many of the newest keyframes each star moves. Each is adjusted that many times."""
_STEPS, _SLACK = 5, 4.0
"""Of a window's adjustment. A star's own poses leave errors of a few sigmas in the map, and with
fewer steps a fast turn leaves the scale of the newest keyframes unsettled."""
_GRACE = 24
"""Keyframes that a redundant one outlives, since its observations tie the two visits together."""
_PATIENCE = 96
"""Up to this many, it also waits for a global adjustment: once dropped, it is never refined."""
_CULLS = 2
"""The most at one keyframe: enough to catch up after the wait, without a pause."""
_SUGGESTED = 4
"""Older keyframes for the next star: half of the default window."""
_IN_WINDOW = 3
"""The newest keyframes, which the next star holds anyway."""


class Mapper:
    def __init__(self, settings: MapSettings) -> None:
        self.atlas = Map()
        self.origin = BODY_FROM_OPTICAL
        """Where the first camera is put."""
        self.budget = SnapshotBudget(self.atlas, settings.map_memory * 2**20)
        self.revision = 0
        """As in `LocalMap`."""
        self.bends = 0
        """How often the map has changed as a whole, so that work on an older copy is void."""
        self.unsettled: set[int] = set()
        """The keyframes that have been added or joined since their last global adjustment."""
        self.recent: deque[int] = deque(maxlen=max(_PATIENCE + 1, MAX_VIEWS))
        """The newest last."""
        self.loaded: list[int] = []
        """The submaps that came from files, in the order in which they keep their frames."""
        self._next_number, self._submaps = 0, count()
        self._on_probation: deque[int] = deque()
        self._seeing_since = Key(0, 0)

    @property
    def newest(self) -> MapKeyframe:
        return self.atlas.keyframes[self.recent[-1]]

    def add(self, star: Star, snapshot: Snapshot | None) -> bool:
        """Without its `snapshot` a keyframe is placed, but never recognised. False if known."""
        atlas, key = self.atlas, star.center.key
        if key in atlas.numbers or key in atlas.anchored:
            return False
        if snapshot:  # with no edge to place them, only it has the depth image's depths
            star = replace(star, center=snapshot.keyframe)
            self._seeing_since = Key(key.run_id, snapshot.seeing_since)
        self._add_unheard(star)
        number, placements = self.new_numbers(1), self._placements(star)
        submap = min(placements, key=self._rank) if placements else next(self._submaps)
        placed = placements[submap].center if placements else self._unplaced(star.center)
        before = atlas.keyframes[self.recent[-1]] if self.recent else None
        keyframe = MapKeyframe(
            **vars(placed), submap=submap, observations=np.empty(0, OBSERVATION), snapshot=snapshot
        )
        atlas.add(number, replace(keyframe, shutter_spread=(before or keyframe).shutter_spread))
        self.revision += before is None or before.submap != submap
        self.recent.append(number)
        self.unsettled.add(number)
        if star.center.metric and submap not in atlas.metric:
            corrections.make_metric(atlas, submap, 1 / placements[submap].unit if placements else 1)
            self.bent()
        for other in placements.keys() - {submap}:
            self.merge(number, other, placements[other].center)
        self.join(number, star.center, [x for p in placements.values() for x in p.joints])
        if snapshot:
            self.budget.add(number, snapshot)
        self._cull(number)
        in_window = {atlas.numbers.get(edge.neighbor, number) for edge in star.edges}
        self.budget.enforce({*in_window, *range(number - len(star.edges), number + 1)})
        return True

    def join(
        self, number: int, center: Keyframe, joints: Sequence[Joint], loop: bool = False
    ) -> None:
        """Take up edges of that keyframe, whose neighbours must be in its submap."""
        edges = {self.atlas.numbers[joint.edge.neighbor]: joint for joint in joints}
        for other, joint in edges.items():
            self.atlas.link(number, other, replace(joint.link, loop=loop))
        if edges:
            associate(self.atlas, number, center, {n: joint.edge for n, joint in edges.items()})
            self.unsettled.add(number)

    def merge(self, number: int, submap: int, there: Placed) -> None:
        """Join keyframe `number`'s submap with another, in which it lies `there`."""
        here, metric = self.atlas.keyframes[number], self.atlas.metric
        kept, moved = sorted((here.submap, submap), key=self._rank)
        old, new = (there, here) if kept == here.submap else (here, there)
        change = Similarity.between(old, new, rigid={kept, moved} <= metric)
        corrections.merge(self.atlas, kept, moved, change)
        self.bent()

    def bent(self) -> None:
        self.revision, self.bends = self.revision + 1, self.bends + 1

    def adjust_window(self) -> None:
        keyframes, submap = self.atlas.keyframes, self.newest.submap
        window = [n for n in list(self.recent)[-_WINDOW:] if keyframes[n].submap == submap]
        if self.atlas.links[window[-1]]:
            adjustment = Adjustment(self.atlas, window, learn_shutter=True)
            adjustment.run(_STEPS, _SLACK)
            adjustment.store()

    def is_home(self, submap: int) -> bool:
        """Whether its frame is the map's: the first loaded map's largest submap, or else ours."""
        if self.loaded:
            return submap == self.loaded[0]
        return len(self.atlas.submaps[submap]) == max(map(len, self.atlas.submaps.values()))

    def suggestions(self) -> list[Snapshot]:
        """Keyframes that overlap the newest, spread evenly from the oldest on. Those of its own
        star follow as spares, since the matcher has their features at hand."""
        atlas, newest, skipped = self.atlas, self.recent[-1], list(self.recent)[-_IN_WINDOW:]
        others = (number for number in covisible(atlas, newest) if number not in skipped)
        found = {n: snapshot for n in others if (snapshot := atlas.keyframes[n].snapshot)}
        spread = np.linspace(0, len(found), min(_SUGGESTED, len(found)), endpoint=False)
        picks = np.take(list(found), spread.astype(int)).tolist() if found else []
        spares = [n for n in found if n in atlas.links[newest] and n not in picks]
        return [found[number] for number in (*picks, *spares[:_SUGGESTED])]

    def local_map(self, also: Iterable[Key]) -> LocalMap:
        atlas, newest = self.atlas, self.newest
        numbers = [*list(self.recent)[: -_WINDOW - 2 : -1], *(atlas.numbers[key] for key in also)]
        keyframes = [atlas.keyframes[number] for number in dict.fromkeys(numbers)]
        rows, positions = placed_landmarks(newest)
        return LocalMap(
            self.revision,
            newest.submap in atlas.metric,
            atlas.lens(newest),
            [keyframe.placed() for keyframe in keyframes if keyframe.submap == newest.submap],
            rows["landmark"],
            positions,
            rows["pixel"],
            not self.is_home(newest.submap),
        )

    def new_numbers(self, keyframes: int) -> int:
        """The first of that many."""
        self._next_number += keyframes
        return self._next_number - keyframes

    def new_submap(self) -> int:
        return next(self._submaps)

    def without_redundant(self) -> Map:
        """A copy in which the keyframes that were still to be culled are gone."""
        atlas, waiting = self.atlas.copy(), list(self._on_probation)
        for index, number in enumerate(waiting):
            if (anchor := culling.twin(atlas, number, waiting[index + 1 :])) is not None:
                culling.cull(atlas, number, anchor, waiting[index + 1 :])
        return atlas

    def mark_look_alikes(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self.atlas.update(number, look_alike=True)

    def _rank(self, submap: int) -> tuple[int, int]:
        """Of two submaps that merge, the lower keeps its frame."""
        return (0, self.loaded.index(submap)) if submap in self.loaded else (1, submap)

    def _placements(self, star: Star) -> dict[int, Placement]:
        """In each submap that the star reaches."""
        atlas, placements = self.atlas, {}
        groups: dict[int, dict[Key, MapKeyframe]] = {}
        for edge in star.edges:
            if (number := atlas.numbers.get(edge.neighbor)) is not None:
                neighbor = atlas.keyframes[number]
                groups.setdefault(neighbor.submap, {})[edge.neighbor] = neighbor
        since = self._seeing_since
        for submap, neighbors in groups.items():
            if not (placement := place(star, neighbors, submap in atlas.metric)):
                continue
            keys = [joint.edge.neighbor for joint in placement.joints]
            numbers = [atlas.numbers[key] for key in keys]
            # While it was blind, the camera may have moved on to a place that looks the same.
            across = all(key.run_id == since.run_id and key < since for key in keys)
            if across and any(atlas.keyframes[n].look_alike for n in atlas.around(numbers)):
                self.mark_look_alikes(numbers)
            # Nor does anything say how far it has gone, so an edge that is in doubt will not do.
            elif not across or any(joint.sure for joint in placement.joints):
                placements[submap] = placement
        return placements

    def _add_unheard(self, star: Star) -> None:
        """A node that starts late misses the first keyframe, which is where odometry starts."""
        known = self.atlas.numbers, self.atlas.anchored
        if any(edge.neighbor in keys for edge in star.edges for keys in known):
            return
        if edge := best_edge(star):
            none = np.empty((0, 2), np.float32)
            first = replace(
                star.center, keypoints=none, inverse_depths=none[:, 0], sensed=none[:, 0]
            )
            first = replace(first, key=edge.neighbor, stamp_ns=edge.neighbor_stamp_ns)
            self.add(Star(first, []), None)

    def _unplaced(self, center: Keyframe) -> Placed:
        """A new submap starts where the camera last was."""
        pose = self.newest.world_from_camera if self.recent else self.origin
        depth = typical_depth(center.inverse_depths) or 1.0
        return Placed(
            center.key, center.stamp_ns, center.camera, pose, center.inverse_depths, depth
        )

    def _cull(self, newest: int) -> None:
        waiting = self._on_probation
        waiting.append(newest)
        for _ in range(_CULLS):
            if len(waiting) <= (_PATIENCE if waiting[0] in self.unsettled else _GRACE):
                return
            number = waiting.popleft()
            if (anchor := culling.twin(self.atlas, number, waiting)) is not None:
                self.budget.remove(number)
                culling.cull(self.atlas, number, anchor, waiting)
                self.recent.remove(number)
                self.unsettled.discard(number)
