"""From the camera's steps to the robot's: its mount, its wheels, and its place in the map."""

from dataclasses import dataclass, field, replace

import numpy as np

from mvloma_ros.core.local_map import LocalMap, Placed, Similarity
from mvloma_ros.core.mount import Mount
from mvloma_ros.core.pose import Array, Pose
from mvloma_ros.core.pose_history import PoseHistory
from mvloma_ros.tracking.fix import Fix, State, Tie
from mvloma_ros.tracking.odometry import Odometry, Step

_WHEEL_SHARE, _WHEEL_NOISE = 0.05, 1e-3
"""Wheels slip by that share of a step. The second, in metres and radians, is their resolution."""
_CATCH_UP_FRAMES = 2
"""The map may make up for this many lost frames at once. More would be a jump."""


@dataclass(frozen=True)
class CameraState:
    """The camera in the tracker's own frame, tracked or guessed."""

    pose: Pose = field(default_factory=Pose.identity)
    depth: float = 1.0
    """Of its scene."""
    unit: float = 1.0
    """That frame's unit, in the odometry's."""
    sensed: bool = False
    """Whether a depth camera has made it metres."""
    tie: Tie | None = None

    @property
    def metric(self) -> bool:
        return self.sensed or bool(self.tie and self.tie.metric and self.tie.scaled)

    def tied(self, tie: Tie) -> "CameraState":
        """A depth camera keeps its metres. Any other takes the map's unit."""
        unit = tie.map_from_own.scale if tie.scaled and not self.sensed else self.unit
        return replace(self, unit=unit, tie=tie)


@dataclass(frozen=True)
class _Known:
    """The last fix that was no guess, and where its camera is in the map."""

    fix: Fix
    in_map: Pose
    keyframe: Placed
    revision: int


class Base:
    def __init__(self, planar: bool) -> None:
        self.mount, self.wheels, self._planar = Mount(), PoseHistory(), planar
        self.fix: Fix | None = None
        self.may_have_jumped = False
        """Whether the next pose in the map may be far from the last for good."""
        self._odometry = Odometry(Pose.identity(), planar)
        self._frames: tuple[str, bool] | None = None
        """The odometry's base, and whether it is metric."""
        self._has_metres = False
        """Once a sensor has given them, the odometry never falls back to an arbitrary unit."""
        self._wheel: tuple[int, Pose] | None = None
        self._revision: int | None = None
        self._known: _Known | None = None
        self._last_known: tuple[Fix, Pose] | None = None
        self._lost_frames = 0

    def wheel_step(self, stamp_ns: int) -> Pose | None:
        """Since the last call."""
        pose, before = self.wheels.at(stamp_ns), self._wheel
        self._wheel = (self.wheels.restarts, pose) if pose else None
        if pose and before and before[0] == self.wheels.restarts:
            return before[1].inverse() @ pose
        return None

    def advance(
        self, stamp_ns: int, state: State, camera: CameraState, seen: Step, wheels: Pose | None
    ) -> Fix:
        """`seen` is the camera's step in the tracker's frame, and `wheels` the base's."""
        self._has_metres |= camera.sensed or self.wheels.newest_ns is not None
        metric = camera.metric or self._has_metres
        mount, depth = self.mount.at_scale(metric), camera.depth * camera.unit
        if self._frames is None or self._frames[0] != mount.base:
            self._odometry = Odometry(mount.origin @ mount.camera_from_base, self._planar)
        if self._frames != (mount.base, metric):
            self._frames, self._known, self.may_have_jumped = (mount.base, metric), None, True
        odometry, step = self._odometry, self._caught_up(camera, seen.scaled(camera.unit))
        step = step.of_other(mount.camera_from_base.inverse())
        was_lost = self.fix is not None and self.fix.state is State.LOST
        if wheels and (step.covariance is None or was_lost or not camera.metric):
            lengths = np.linalg.norm(wheels.vector.reshape(2, 3), axis=1)
            step = Step(wheels, np.diag(np.repeat(_WHEEL_NOISE + _WHEEL_SHARE * lengths, 3) ** 2))
        elif metric and not camera.metric:  # the sensor that gave the scale has stopped
            step = Step(step.motion.scaled(0), None)
        odometry.advance(stamp_ns, step, depth)
        map_pose = None if seen.covariance is None else self._map_pose(camera, metric)
        if map_pose and camera.tie:
            moved = self.may_have_jumped or camera.tie.revision != self._revision
            odometry.pull(map_pose, depth, moved)
            self.may_have_jumped, self._revision = False, camera.tie.revision
        self._lost_frames += state is State.LOST
        self.fix = Fix(
            stamp_ns,
            state,
            metric,
            step.covariance is not None,
            odometry.pose,
            odometry.covariance,
            odometry.twist,
            odometry.twist_covariance,
            wheels is not None,
            camera.tie,
            map_pose,
        )
        self._remember(self.fix, camera)
        return self.fix

    def take_up(self, local: LocalMap, camera: CameraState) -> None:
        """The map has changed, and with it the camera's tie."""
        known, self._known = self._known, None
        for keyframe in local.keyframes if known else ():
            if known and keyframe.key == known.keyframe.key:
                change = Similarity.between(known.keyframe, keyframe, local.metric)
                pose = change.pose @ known.in_map.scaled(change.scale)
                self._known = _Known(known.fix, pose, keyframe, local.revision)
        if camera.tie and self.fix and self.fix.state is not State.LOST and self.fix.known:
            map_pose = self._map_pose(camera, self.fix.metric)
            self.fix = replace(self.fix, tie=camera.tie, map_pose=map_pose)
            self._remember(self.fix, camera)
        elif (
            self._last_known
            and camera.tie
            and not (self._known or camera.tie.scaled or self._lost_frames)
        ):
            fix, pose = self._last_known  # one camera set off before its first keyframe was placed
            self._remember(fix, replace(camera, pose=pose))

    def _remember(self, fix: Fix, camera: CameraState) -> None:
        if fix.known:
            self._last_known = fix, camera.pose
            tie, self._lost_frames = None if fix.on_wheels else camera.tie, 0
            self._known = None
            if tie:
                self._known = _Known(fix, tie.in_map(camera.pose), tie.keyframe, tie.revision)

    def can_catch_up(self, camera: CameraState) -> bool:
        """Whether the map knows the step from the last known pose, and that was only just now."""
        known, tie = self._known, camera.tie
        recent = self._lost_frames <= _CATCH_UP_FRAMES
        return bool(known and tie and tie.revision == known.revision and recent)

    def camera_velocity(self, camera: CameraState) -> Array:
        """[6] in the tracker's frame, by the last fix."""
        assert self.fix is not None
        from_base = self.mount.at_scale(self.fix.metric).camera_from_base
        linear, angular = self.fix.twist.reshape(2, 3) @ from_base.rotation.T
        return np.r_[(linear + np.cross(from_base.translation, angular)) / camera.unit, angular]

    def _caught_up(self, camera: CameraState, step: Step) -> Step:
        """After a few guesses, the map's own step replaces them."""
        known, tie = self._known, camera.tie
        missing = step.is_gap or (self.fix and not self.fix.known and step.covariance is not None)
        if not (missing and known and tie and self.can_catch_up(camera)):
            return step
        self._odometry.go_back(known.fix.stamp_ns, known.fix.pose)
        motion = known.in_map.inverse() @ tie.in_map(camera.pose)
        return replace(step, motion=motion.scaled(camera.unit / tie.map_from_own.scale))

    def _map_pose(self, camera: CameraState, metric: bool) -> Pose | None:
        if camera.tie is None or camera.tie.metric != metric:
            return None
        pose = camera.tie.in_map(camera.pose) @ self.mount.at_scale(metric).camera_from_base
        return self._odometry.allowed(pose)
