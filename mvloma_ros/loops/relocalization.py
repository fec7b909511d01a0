"""Finding one image's pose in a map that does not change."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mvloma_ros.core.estimate import Status
from mvloma_ros.core.map import MapKeyframe
from mvloma_ros.core.pose import Pose
from mvloma_ros.core.settings import MapSettings
from mvloma_ros.core.star import Key, Snapshot, Star
from mvloma_ros.core.tasks import Task
from mvloma_ros.geometry.placement import Placement, are_near, place
from mvloma_ros.loops.closer import Matcher, is_sure
from mvloma_ros.loops.retrieval import Index
from mvloma_ros.loops.verification import ELSEWHERE, MIN_AGREEING
from mvloma_ros.mapping.mapper import Mapper

_ROUNDS = 3
"""Of matching. A parked robot sends no further image, so one image gets several tries."""
_NEAR = 0.9
"""In scene depths and radians together. The matcher finds little in a view that is further off."""


@dataclass(frozen=True)
class Hint:
    """The camera is within `radius` of that pose, and looks less than a right angle away."""

    world_from_camera: Pose
    radius: float

    def admits(self, pose: Pose, slack: float = 0.0) -> bool:
        ours, theirs = self.world_from_camera, pose
        facing = ours.rotation[:2, 2] @ theirs.rotation[:2, 2] > -0.1
        return bool(facing and ours.distance_to(theirs) <= self.radius + slack)


class Relocalizer:
    """It knows the submap that has the map's frame."""

    def __init__(
        self, settings: MapSettings, mapper: Mapper, index: Index, matcher: Matcher
    ) -> None:
        self._settings, self._mapper, self._index, self._matcher = settings, mapper, index, matcher
        self.look_alike = False
        """Whether the last search failed because several places fit."""
        self._bends = -1
        self._numbers: list[int] = []
        self._poses = np.empty((0, 3, 4))

    @property
    def metric(self) -> bool:
        return bool(self._mapper.loaded) and self._mapper.loaded[0] in self._mapper.atlas.metric

    def keyframes(self, star: Star) -> dict[Key, MapKeyframe]:
        """Those of the star's neighbours that are the map's."""
        atlas, keys = self._mapper.atlas, (edge.neighbor for edge in star.edges)
        known = (atlas.keyframes[atlas.numbers[key]] for key in keys if key in atlas.numbers)
        return {
            keyframe.key: keyframe for keyframe in known if self._mapper.is_home(keyframe.submap)
        }

    def near(self, pose: Pose, depth: float, most: int) -> list[MapKeyframe]:
        """The keyframes whose view is most like the one from there."""
        self._refresh()
        rotations = np.linalg.norm(self._poses[:, :, :3] - pose.rotation, axis=(1, 2)) / 2**0.5
        shifts = np.linalg.norm(self._poses[:, :, 3] - pose.translation, axis=1) / depth
        distances, keyframes = np.hypot(rotations, shifts), self._mapper.atlas.keyframes
        order = np.argsort(distances)[:most]
        return [keyframes[self._numbers[at]] for at in order[distances[order] < _NEAR]]

    def search(self, query: Snapshot, hint: Hint | None) -> Task[Placement | None]:
        """It takes two edges that agree, none that leads elsewhere, and no known look-alike."""
        ranked, count = self._ranked(query, hint), self._settings.loop_candidates
        candidates, self.look_alike = self._with_rival(ranked, count), False
        for _ in range(_ROUNDS):
            if not candidates:
                break
            snapshots = [keyframe.snapshot for keyframe in candidates if keyframe.snapshot]
            star = yield partial(self._matcher.match, query, snapshots)
            keys = {keyframe.key for keyframe in candidates}
            ranked = [keyframe for keyframe in ranked if keyframe.key not in keys]
            agreeing = self._agreeing(star, hint)
            if self.look_alike:
                break
            if len(agreeing) >= MIN_AGREEING:
                edges = [placement.joints[0].edge for placement in agreeing]
                return place(replace(star, edges=edges), self.keyframes(star), self.metric)
            candidates = self._with_rival(ranked, count)
            if agreeing:  # its neighbours may bear it out
                there = agreeing[0].center
                near = self.near(there.world_from_camera, there.depth, count + 1)
                if any(keyframe.key not in keys for keyframe in near):
                    candidates = near
        return None

    def _agreeing(self, star: Star, hint: Hint | None) -> list[Placement]:
        """The placements by single edges that agree with the surest, which comes first."""
        keyframes, least = self.keyframes(star), self._settings.loop_inliers
        alone = (place(replace(star, edges=[edge]), keyframes, self.metric) for edge in star.edges)
        found = [p for p in alone if p and (not hint or hint.admits(p.center.world_from_camera))]
        found.sort(
            key=lambda p: (
                p.joints[0].edge.estimate.status is Status.AMBIGUOUS,
                p.joints[0].link.variance,
            )
        )
        sure = [p for p in found if is_sure(p.joints[0].edge, least)]
        if not sure:
            return found[:1]
        best = sure[0].center
        for placement in sure:
            gap = placement.center.world_from_camera.difference(best.world_from_camera)
            elsewhere = np.linalg.norm(gap.reshape(2, 3) / [[best.depth], [1]], axis=1).max()
            known = keyframes[placement.joints[0].edge.neighbor].look_alike and not hint
            self.look_alike |= bool(known or elsewhere > ELSEWHERE)
        others = (p for p in found if p is not sure[0])
        near = partial(are_near, best.world_from_camera, depth=best.depth)
        return [sure[0], *(p for p in others if near(p.center.world_from_camera))]

    def _ranked(self, query: Snapshot, hint: Hint | None) -> list[MapKeyframe]:
        self._refresh()
        keyframes = self._mapper.atlas.keyframes
        wanted = {
            number
            for number in self._numbers
            if not hint
            or hint.admits(keyframes[number].world_from_camera, keyframes[number].depth / 2)
        }
        return [keyframes[n] for _, n in self._index.alike(query, keyframes.keys() - wanted)]

    def _with_rival(self, ranked: Sequence[MapKeyframe], count: int) -> list[MapKeyframe]:
        """The best, and the best of another place, which would show up a look-alike."""
        if not ranked:
            return []
        atlas = self._mapper.atlas
        around = atlas.around(atlas.around([atlas.numbers[ranked[0].key]]))
        rest = ranked[count:]
        rivals = [keyframe for keyframe in rest if atlas.numbers[keyframe.key] not in around]
        return [*ranked[:count], *(rivals or rest)[:1]]

    def _refresh(self) -> None:
        mapper, keyframes = self._mapper, self._mapper.atlas.keyframes
        if self._bends != mapper.bends and mapper.loaded:
            self._bends, home = mapper.bends, mapper.atlas.submaps[mapper.loaded[0]]
            self._numbers = [number for number in home if keyframes[number].snapshot]
            poses = [keyframes[number].world_from_camera.matrix for number in self._numbers]
            self._poses = np.reshape(poses, (-1, 3, 4))
