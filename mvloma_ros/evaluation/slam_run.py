"""One recording's way through the system, and what there is to score at its end."""

from collections.abc import Iterable
from functools import cached_property

from mvloma_ros.checks.lens import LensCorrection
from mvloma_ros.core.map import Map
from mvloma_ros.core.settings import MapSettings
from mvloma_ros.core.star import Star
from mvloma_ros.evaluation.trajectories import Outcome, StampedPoses
from mvloma_ros.frontend.pipeline import FrontEnd
from mvloma_ros.system import Slam


class SlamRun:
    def __init__(
        self, front_end: FrontEnd, settings: MapSettings, maps: Iterable[Map] = ()
    ) -> None:
        self.slam = Slam(front_end, settings)
        self._mapper = self.slam.back_end.mapper
        for saved in maps:
            self.slam.load(saved)
        if loaded := self._mapper.atlas.stamps():
            front_end.reset(max(loaded).run_id + 1)
        self._first_run = front_end.run_id
        self._odometry: dict[int, StampedPoses] = {}

    def add(self, star: Star) -> None:
        if (fix := self.slam.add(star)) and fix.step:
            chain = self._odometry.setdefault(self.slam.tracker.restarts, [])
            chain.append((fix.keyframe.stamp_ns, fix.keyframe.world_from_camera))

    @cached_property
    def map(self) -> Map:
        """After the final adjustment."""
        return self.slam.map()

    def outcome(self) -> Outcome:
        """Of the keyframes added here, without those of a loaded map."""
        found, mapper = self.map, self._mapper
        parts = [keys for keys in found.trajectories() if keys[0].run_id >= self._first_run]
        places = {key: place for place, key in enumerate(parts[0] if parts else ())}
        loops = [
            ends for ends in self.slam.back_end.closer.loops if ends[0].run_id >= self._first_run
        ]
        submap = found.pose(parts[0][0])[0] if parts else None
        newest = mapper.newest if mapper.recent else None
        return Outcome(
            [found.stamped_poses(keys) for keys in parts],
            max(self._odometry.values(), key=len, default=[]),
            [(places[a], places[b]) for a, b in loops if a in places and b in places],
            len(loops),
            submap in found.metric,
            submap is not None and mapper.is_home(submap) if mapper.loaded else None,
            len(found.keyframes),
            LensCorrection.of(found, newest.camera) if newest else None,
        )
