"""Odometry: each star is placed at once, against keyframes that the map goes on to refine."""

from collections import deque
from dataclasses import dataclass
from enum import Enum

import numpy as np

from mvloma_ros.core.estimate import UNKNOWN_VARIANCE
from mvloma_ros.core.limits import MAX_VIEWS
from mvloma_ros.core.local_map import LocalMap, Placed, Similarity, typical_depth
from mvloma_ros.core.pose import BODY_FROM_OPTICAL, Array, Pose
from mvloma_ros.core.star import Key, Star
from mvloma_ros.geometry.drift import Drift
from mvloma_ros.geometry.placement import Placement, best_edge, place

_REMEMBERED = 2 * MAX_VIEWS
"""Keyframes: the matcher's largest window, and as many from the map."""
_UNKNOWN = Drift(np.diag([UNKNOWN_VARIANCE] * 3 + [np.pi**2] * 3 + [0.0]))


class State(str, Enum):
    LOST = "lost"
    TRACKING = "tracking"
    WEAK = "weak"
    """Only `rotation_only` and `ambiguous` edges hold the keyframe."""


@dataclass(frozen=True)
class Step:
    """The motion from an earlier keyframe."""

    start: Placed
    drift: Drift


@dataclass(frozen=True)
class Fix:
    """Where a keyframe is in the odometry's frame. After a loss it goes on from the last pose."""

    state: State
    keyframe: Placed
    metric: bool
    drift: Drift
    """Since the start; without bound after a loss."""
    step: Step | None
    points: Array
    """[N, 3]."""


class Tracker:
    """It has the map's scale, and not its jumps. Without a map it chains the stars alone."""

    def __init__(self) -> None:
        self.origin = BODY_FROM_OPTICAL
        """Where the first camera is put."""
        self.keyframes: dict[Key, Placed] = {}
        self.restarts = 0
        """How often a new chain of keyframes has begun."""
        self._heard: deque[Key] = deque(maxlen=_REMEMBERED)
        self._last: Placed | None = None
        self._drift = Drift.none()
        self._metric = self._lost = False
        self._revision: int | None = None
        self._odom_from_map = Pose.identity()

    def add(self, star: Star) -> Fix | None:
        """A star that was heard before gives None."""
        center, broken = star.center, False
        if center.key in self._heard:
            return None
        self._heard.append(center.key)
        placement = self._place(star)
        if placement is None and self._restart(star):
            placement, broken = self._place(star), self._last is not None
        if placement is None:
            self._lost = True
            here = self._unplaced(star, center.key, center.stamp_ns)
            return Fix(State.LOST, here, self._metric, _UNKNOWN, None, np.empty((0, 3)))
        state = State.TRACKING if any(x.trusted for x in placement.joints) else State.WEAK
        # A new run, or a gap in the messages, breaks the chain with no keyframe having failed.
        self._lost = broken and not self._lost
        # The latest keyframe that it is joined to is the one from which the step is best known.
        joint = max(placement.joints, key=lambda x: (x.trusted, x.edge.neighbor))
        before, placed = self._last and self.keyframes.get(self._last.key), placement.center
        start = self.keyframes[joint.edge.neighbor]
        if before and before.key.run_id == center.key.run_id != start.key.run_id:
            start = before  # another run's stamps give no speed
        self._last = self.keyframes[center.key] = placed
        step = Step(start, Drift.of(joint.link, placed, start))
        self._drift = (_UNKNOWN if broken else self._drift) + step.drift
        self._forget()
        points = center.points()
        points = placed.world_from_camera.apply(placement.unit * points[points[:, 2] > 0])
        state = State.LOST if self._lost else state
        return Fix(state, placed, self._metric, self._drift, step, points)

    def take_up(self, local: LocalMap) -> None:
        """Take on the map's poses and depths. Keyframes that it has not seen yet follow them."""
        newest = local.keyframes[0]
        ours = self.keyframes.get(newest.key)
        if ours is None or self._metric > local.metric:
            return
        jumped, self._revision = local.revision != self._revision, local.revision
        if jumped:
            self._odom_from_map = ours.world_from_camera @ newest.world_from_camera.inverse()
        to_odom = Similarity(self._odom_from_map)
        correction = Similarity.between(ours, newest.moved(to_odom), rigid=self._metric)
        for key, keyframe in self.keyframes.items():
            if jumped or key > newest.key:
                self.keyframes[key] = keyframe.moved(correction)
        for keyframe in reversed(local.keyframes):
            self.keyframes.pop(keyframe.key, None)
            self.keyframes[keyframe.key] = keyframe.moved(to_odom)
        self._metric = local.metric
        self._forget()

    def _place(self, star: Star) -> Placement | None:
        placement = place(star, self.keyframes, self._metric)
        if placement and star.center.metric and not self._metric:
            to_metres = Similarity(Pose.identity(), 1 / placement.unit)
            self.keyframes = {key: old.moved(to_metres) for key, old in self.keyframes.items()}
            self._metric, self._revision = True, None
            return self._place(star)
        return placement

    def _restart(self, star: Star) -> bool:
        """Begin a new chain at the neighbour with the best edge, if there is one."""
        if edge := best_edge(star):
            first = self._unplaced(star, edge.neighbor, edge.neighbor_stamp_ns)
            self.keyframes, self._metric = {first.key: first}, star.center.metric
            self._revision, self.restarts = None, self.restarts + 1
        return edge is not None

    def _unplaced(self, star: Star, key: Key, stamp_ns: int) -> Placed:
        last, center = self._last, star.center
        depth = typical_depth(center.inverse_depths) if center.metric else last and last.depth
        pose = last.world_from_camera if last else self.origin
        return Placed(key, stamp_ns, center.camera, pose, np.empty(0, np.float32), depth or 1.0)

    def _forget(self) -> None:
        for key in list(self.keyframes)[:-_REMEMBERED]:
            del self.keyframes[key]


def twist(fix: Fix, camera_from_body: Pose) -> tuple[Array, Array]:
    """The body's mean velocity over the last step, linear and angular on its own axes: [6], and
    its covariance."""
    assert fix.step is not None
    start, end = (x.world_from_camera @ camera_from_body for x in (fix.step.start, fix.keyframe))
    seconds = (fix.keyframe.stamp_ns - fix.step.start.stamp_ns) / 1e9
    to_body = np.kron(np.eye(2), end.rotation.T) / seconds
    change = end.difference(start)
    return to_body @ change, to_body @ fix.step.drift.covariance(end.translation) @ to_body.T
