"""Following a camera through a map that does not change. Only its newest keyframes are kept."""

from dataclasses import replace

import numpy as np

from mvloma_ros.core.local_map import LocalMap, Placed, Similarity, typical_depth
from mvloma_ros.core.map import MapKeyframe
from mvloma_ros.core.star import Key, Keyframe, Snapshot, Star
from mvloma_ros.core.tasks import Task
from mvloma_ros.geometry.placement import Placement, place
from mvloma_ros.loops.relocalization import Hint, Relocalizer
from mvloma_ros.mapping.mapper import Mapper

_KEPT = 16
"""Keyframes: the default window, and as many as come during a search."""
_SUGGESTED = 6
"""Half of the default window, and spares."""
_LANDMARKS = 300
_HINT_GROWTH, _HINT_LIFE = 0.15, 10
"""A keyframe lies about so many scene depths on. After that many a hint says nothing any more."""


class Localizer:
    def __init__(self, mapper: Mapper, relocalizer: Relocalizer) -> None:
        self._mapper, self.relocalizer = mapper, relocalizer
        self.in_map = False
        """Whether the keyframes are in the map's frame."""
        self.unheld = 0
        """How many keyframes have come since one had an edge to the map."""
        self._own: dict[Key, Placed] = {}
        self._center: Keyframe | None = None
        self._snapshot: Snapshot | None = None
        self._mapped = np.empty(0, bool)
        """Which of the newest keyframe's depths are the map's own."""
        self._metric, self._revision, self._next_landmark = False, 0, 2**62
        self._hint: tuple[Hint, int] | None = None
        """With its age in keyframes."""

    @property
    def newest(self) -> Placed | None:
        return self._own[self._center.key] if self._center else None

    def add(self, star: Star, snapshot: Snapshot | None) -> None:
        before, blind_before = self.newest, self._snapshot.seeing_since if self._snapshot else 0
        star = replace(star, center=snapshot.keyframe) if snapshot else star
        # While it was blind, the camera may have moved on to a place that looks the same.
        if (
            snapshot
            and snapshot.seeing_since != blind_before
            and any(k.look_alike for k in self._near())
        ):
            self._own, self.in_map = {}, False
        self._center, self._snapshot, self.unheld = star.center, snapshot, self.unheld + 1
        if self._hint:
            self._hint = (self._hint[0], self._hint[1] + 1) if self._hint[1] < _HINT_LIFE else None
        mapped = self.relocalizer.keyframes(star) if self.in_map else {}
        placement = place(star, mapped, self._metric)
        if placement and any(joint.trusted for joint in placement.joints):
            self.unheld = 0
        else:
            placement = place(star, self._own | mapped, self._metric)
        if placement:
            self._keep(star.center, placement)
        else:
            self._start_anew(star.center, before)
        for key in list(self._own)[:-_KEPT]:
            del self._own[key]

    def hint(self, hint: Hint) -> None:
        """It overrules where the camera was thought to be."""
        self._hint, self.in_map, self._revision = (hint, 0), False, self._revision + 1

    def search(self) -> Task[bool]:
        """For the newest keyframe. Gives whether it was found."""
        query, here, given, revision = self._snapshot, self.newest, self._hint, self._revision
        if not (query and here):
            return False
        hint = Hint(here.world_from_camera, here.depth) if self.in_map else None
        if given:
            hint = replace(given[0], radius=given[0].radius + _HINT_GROWTH * given[1] * here.depth)
        placement = yield from self.relocalizer.search(query, hint)
        if not placement or revision != self._revision or here.key not in self._own:
            return False
        metric = self.relocalizer.metric
        change = Similarity.between(self._own[here.key], placement.center, metric and self._metric)
        self._own = {key: keyframe.moved(change) for key, keyframe in self._own.items()}
        self._keep(query.keyframe, placement)
        self.in_map, self._metric, self._hint, self.unheld = True, metric, None, 0
        self._revision += 1
        return True

    def suggestions(self) -> list[Snapshot]:
        return [keyframe.snapshot for keyframe in self._near() if keyframe.snapshot]

    def local_map(self) -> LocalMap:
        newest, center = self.newest, self._center
        assert newest is not None and center is not None
        lens, inverse_depths = self._mapper.atlas.lens(newest), newest.inverse_depths
        known = np.flatnonzero(inverse_depths > 0)
        known = known[np.argsort(~self._mapped[known], kind="stable")][:_LANDMARKS]
        points = lens.unproject(center.keypoints[known]) / inverse_depths[known, None]
        has_ray = np.isfinite(points[:, 2])
        known, points = known[has_ray], points[has_ray]
        self._next_landmark += len(known)
        return LocalMap(
            self._revision,
            self._metric,
            lens,
            list(self._own.values())[::-1][: _KEPT // 2],
            np.arange(self._next_landmark - len(known), self._next_landmark),
            newest.world_from_camera.apply(points),
            center.keypoints[known],
            not self.in_map,
        )

    def _near(self) -> list[MapKeyframe]:
        newest = self.newest
        if not (newest and self.in_map):
            return []
        return self.relocalizer.near(newest.world_from_camera, newest.depth, _SUGGESTED)

    def _keep(self, center: Keyframe, placement: Placement) -> None:
        """Keypoints that match the map's take its depths, which a parked camera cannot measure."""
        placed, atlas = placement.center, self._mapper.atlas
        inverse_depths = placed.inverse_depths.copy()
        mapped = np.zeros(len(inverse_depths), bool)
        for edge in (joint.edge for joint in reversed(placement.joints)):
            if (number := atlas.numbers.get(edge.neighbor)) is None:
                continue
            other, matches = atlas.keyframes[number], edge.matches
            theirs = other.inverse_depths_at(matches.neighbor_indices)
            known = edge.estimate.inliers & (theirs > 0)
            rays = atlas.lens(other).unproject(matches.neighbor_pixels[known])
            center_from_other = placed.world_from_camera.inverse() @ other.world_from_camera
            points = center_from_other.apply(rays / theirs[known, None])
            at = matches.center_indices[known]
            inverse_depths[at], mapped[at] = 1 / points[:, 2], True
        self._own[center.key] = replace(placed, inverse_depths=inverse_depths)
        if self._center and self._center.key == center.key:
            self._mapped = mapped

    def _start_anew(self, center: Keyframe, before: Placed | None) -> None:
        pose = before.world_from_camera if before else self._mapper.origin
        depth = typical_depth(center.inverse_depths) or 1.0
        first = Placed(
            center.key, center.stamp_ns, center.camera, pose, center.inverse_depths, depth
        )
        self._own, self._mapped = {center.key: first}, np.zeros(len(center.keypoints), bool)
        self.in_map, self._metric, self._revision = False, center.metric, self._revision + 1
