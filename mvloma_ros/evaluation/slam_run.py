"""One recording's way through the system, and what there is to score at its end."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from operator import itemgetter

from mvloma_ros.checks.lens import LensCorrection
from mvloma_ros.core.frame import Frame, Grey
from mvloma_ros.core.keyframe_request import KeyframeRequest
from mvloma_ros.core.map import Map
from mvloma_ros.core.pose import Pose
from mvloma_ros.core.settings import ReplaySettings
from mvloma_ros.core.star import Key, Star
from mvloma_ros.evaluation.frame_poses import Tracked, frame_poses
from mvloma_ros.evaluation.trajectories import Outcome, StampedPoses
from mvloma_ros.frontend.pipeline import FrontEnd
from mvloma_ros.system import Slam
from mvloma_ros.tracking.fix import Fix, State


class SlamRun:
    def __init__(
        self, front_end: FrontEnd, settings: ReplaySettings, maps: Iterable[Map] = ()
    ) -> None:
        self._front_end, self.slam = front_end, Slam(front_end, settings)
        self._mapper = self.slam.back_end.mapper
        for saved in maps:
            self.slam.load(saved)
        if loaded := self._mapper.atlas.stamps():
            front_end.reset(max(loaded).run_id + 1)
        self._first_run = front_end.run_id
        self._odometry: dict[tuple[int, bool], StampedPoses] = {}
        """By the run, and by whether it is in metres."""
        self._segments: dict[tuple[int, int], list[Tracked]] = {}
        """By the run, and by the segment's first stamp."""
        self._states = dict.fromkeys(State, 0)
        self._localized: dict[Key, tuple[int, Pose]] | None = {} if settings.localize else None

    def stars(self, frames: Iterable[Frame]) -> Iterator[Star]:
        """The keyframes that the tracker asks for. `add` each before taking the next."""
        return self._front_end.stars(frames, to_the_end=True, tracker=self._track)

    def add(self, star: Star) -> None:
        before = self.slam.tracker.fix
        self.slam.add(star)
        if before and (fix := self.slam.tracker.fix) and fix.known and not before.known:
            self._states[before.state] -= 1
            self._note(fix)
        if self._localized is not None and (local := self.slam.local_map) and not local.detached:
            self._localized |= {k.key: (k.stamp_ns, k.world_from_camera) for k in local.keyframes}

    @cached_property
    def map(self) -> Map:
        """After the final adjustment."""
        return self.slam.map()

    def outcome(self) -> Outcome:
        """Of the keyframes added here, without those of a loaded map."""
        found, mapper = self.map, self._mapper
        parts = [keys for keys in found.trajectories() if keys[0].run_id >= self._first_run]
        if not parts and mapper.recent:  # the camera has not moved
            parts = [[mapper.newest.key]]
        places = {key: place for place, key in enumerate(parts[0] if parts else ())}
        loops = [
            ends for ends in self.slam.back_end.closer.loops if ends[0].run_id >= self._first_run
        ]
        submap = found.pose(parts[0][0])[0] if parts else None
        newest = mapper.newest if mapper.recent else None
        poses = [found.stamped_poses(keys) for keys in parts]
        if self._localized:
            submap, poses = mapper.loaded[0], [sorted(self._localized.values(), key=itemgetter(0))]
        fix = self.slam.tracker.fix
        metric = submap in found.metric if poses else bool(fix and fix.metric)
        run_id = parts[0][0].run_id if parts else self._front_end.run_id
        segments = [frames for key, frames in self._segments.items() if key[0] == run_id]
        return Outcome(
            poses,
            self._odometry.get((run_id, metric)) or self._odometry.get((run_id, not metric), []),
            frame_poses(segments, poses[0] if poses else [], metric),
            {state.value: count for state, count in self._states.items()},
            [(places[a], places[b]) for a, b in loops if a in places and b in places],
            len(loops),
            metric,
            submap is not None and mapper.is_home(submap) if mapper.loaded else None,
            len(found.keyframes),
            LensCorrection.of(found, newest.camera) if newest else None,
        )

    def _track(self, frame: Frame, mask: Grey | None) -> KeyframeRequest:
        tracker = self.slam.tracker
        self._note(tracker.track(frame, mask))
        if (segment := tracker.segment) and segment.last.stamp_ns == frame.stamp_ns:
            frames = self._segments.setdefault((self._front_end.run_id, segment.start_ns), [])
            frames.append(Tracked(frame.stamp_ns, segment.last.pose, segment.last.depth))
        return tracker.request()

    def _note(self, fix: Fix) -> None:
        self._states[fix.state] += 1
        if fix.known:
            poses = self._odometry.setdefault((self._front_end.run_id, fix.metric), [])
            poses.append((fix.stamp_ns, fix.pose))
