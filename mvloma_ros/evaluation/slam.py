"""The back end fed as the three nodes feed each other, in one process and with no message lost."""

from collections.abc import Sequence
from dataclasses import dataclass

from mvloma_ros.backend.loop_closer import LoopCloser
from mvloma_ros.backend.tracker import Tracker
from mvloma_ros.core.map import Map
from mvloma_ros.core.published import PublishedStar, Snapshot
from mvloma_ros.core.settings import MapSettings
from mvloma_ros.core.star import Star
from mvloma_ros.evaluation.trajectories import Outcome, StampedPoses
from mvloma_ros.frontend.recall import Recall
from mvloma_ros.io.messages.published import as_published


@dataclass(frozen=True)
class LocalMatcher:
    recall: Recall

    def describe(self, snapshot: Snapshot) -> Snapshot:
        return self.recall.describe(snapshot)

    def match(self, center: Snapshot, neighbors: Sequence[Snapshot]) -> PublishedStar:
        steps = self.recall.match(center, neighbors)
        try:
            while True:
                next(steps)
        except StopIteration as end:
            return as_published(end.value, [other.keyframe.key for other in neighbors])


class Slam:
    def __init__(self, recall: Recall, settings: MapSettings, start: Map | None = None) -> None:
        self._matcher, self._tracker, self.closer = (
            LocalMatcher(recall),
            Tracker(),
            LoopCloser(settings),
        )
        self._odometry: dict[int, StampedPoses] = {}
        if start:
            self.closer.load(start)

    def add(self, star: Star) -> None:
        """The star that the front end has just made."""
        published = as_published(star)
        if star.edges and (fix := self._tracker.add(published, star.center.frame.camera)):
            poses = self._odometry.setdefault(fix.node.part, [])
            poses.append((fix.node.stamp_ns, fix.node.part_from_camera))
        self.closer.add(published, self._matcher.recall.snapshot(star))
        self.closer.search(published.center.key, self._matcher)

    def outcome(self) -> Outcome:
        """Of the keyframes added here, without those of a loaded map."""
        found, loaded = self.closer.map(), self.closer.loaded
        parts = [keys for keys in found.trajectories() if keys[0] not in loaded]
        places = {key: place for place, key in enumerate(parts[0] if parts else ())}
        loops = [link for link in self.closer.loops if link.center not in loaded]
        return Outcome(
            [found.stamped_poses(keys) for keys in parts],
            max(self._odometry.values(), key=len, default=[]),
            [
                (places[x.center], places[x.neighbor])
                for x in loops
                if {x.center, x.neighbor} <= places.keys()
            ],
            len(loops),
            bool(parts) and self.closer.graph.is_metric(found.nodes[parts[0][0]].part),
            bool(parts) and self.closer.is_home(found.nodes[parts[0][0]].part) if loaded else None,
        )
