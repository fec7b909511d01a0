"""A pose for every frame. Nothing here waits for the matcher or for the map."""

from collections import deque
from dataclasses import replace

import numpy as np

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.errors import Drop, FrameError
from mvloma_ros.core.frame import TIME_JUMP_NS, Frame, Grey
from mvloma_ros.core.keyframe_request import KeyframeRequest
from mvloma_ros.core.local_map import LocalMap, Similarity
from mvloma_ros.core.pose import Pose
from mvloma_ros.core.settings import OdometrySettings
from mvloma_ros.geometry.resection import Exposure
from mvloma_ros.tracking import landmarks
from mvloma_ros.tracking.base import Base, CameraState
from mvloma_ros.tracking.fix import Fix, State, Tie
from mvloma_ros.tracking.keyframe_rule import KeyframeRule
from mvloma_ros.tracking.landmarks import Memory
from mvloma_ros.tracking.odometry import Step
from mvloma_ros.tracking.pyramid import Pyramid
from mvloma_ros.tracking.readout import Readout
from mvloma_ros.tracking.segment import MIN_POINTS, Segment, Support
from mvloma_ros.tracking.sighting import Sighting
from mvloma_ros.tracking.standstill import Standstill

_REMEMBERED = 100
"""Frames, with their images: three seconds at 30 Hz, for a keyframe's result to arrive."""
_SAME_FRAME_NS = 10_000_000
"""Stamps differ where each node has had to stamp the image with its time of arrival."""
_COAST_NS = 150_000_000
"""How long the last speed stands in for frames that cannot be tracked."""
_SHORT_LOSS_NS = 1_000_000_000
"""Up to this long, a lost segment is still sought, and the odometry makes up for what it missed."""
_HIDDEN_NS = 5_000_000_000
"""If things crowded the view of the last known pose, they are taken to hide the world for up to
this long. A new segment would follow them."""
_AMPLE_POINTS = 25
"""With fewer, one wrong match can bend the pose."""
_TRAVELS = 9.0
"""In sigmas squared: a shift that is no noise."""
_SET_OFF = 0.005
"""In scene depths, or two pixels. Beyond it, one camera must wait for depths to know its way."""
_KEYFRAME_SIGMA = 2e-3
"""Of a pose that the map has found, in scene depths and radians."""


class Tracker:
    def __init__(self, settings: OdometrySettings) -> None:
        self.base = Base(settings.planar)
        self.segment: Segment | None = None
        self._camera, self._start = CameraState(), Pose.identity()
        self._earlier: tuple[Segment, CameraState] | None = None
        """The segment that was lost last, while it may still be found again."""
        self._memories: deque[Memory] = deque(maxlen=_REMEMBERED)
        self._keyframe: Memory | None = None
        self._rule, self._readout = KeyframeRule(settings.keyframe_spacing), Readout()
        self._standstill = Standstill()
        self._given: Camera | None = None
        self._lens: Camera | None = None
        """The calibration as it is given, and as the map has refined it."""
        self._velocity, self._seen_ns = np.zeros(6), 0
        """On the camera's axes, at the last frame that showed something."""
        self._hidden_until_ns = 0
        self._depth_ns: int | None = None
        """Of the last frame that had depth."""

    @property
    def fix(self) -> Fix | None:
        return self.base.fix

    def request(self) -> KeyframeRequest:
        moving, rule = self.segment.moving if self.segment else None, self._rule
        stamp_ns = self.fix.stamp_ns if self.fix else 0
        sure = not (self._standstill.contradicted or (moving and moving.mixed))
        mask = moving.image() if moving else None
        return KeyframeRequest(stamp_ns, rule.since_ns, rule.progress, sure, mask)

    def ask(self) -> None:
        """For a keyframe, whether or not the camera has moved."""
        if self.segment:
            self._rule.ask(self.segment)

    def track(self, frame: Frame, mask: Grey | None = None) -> Fix:
        """`mask` is zero where the robot is in view."""
        self._check(frame)
        now, image, before = frame.stamp_ns, Pyramid(frame.image, mask), self._camera.pose
        wheels = self.base.wheel_step(now)
        predicted = self._predicted(now, wheels)
        support = self._follow(frame, image, predicted)
        if support is None or self.segment is None:
            self._standstill = Standstill()
            if wheels or now - self._seen_ns <= _COAST_NS:
                self._camera = replace(self._camera, pose=predicted)
            if self._start_segment(frame, image) and self.fix is None:
                return self.base.advance(now, State.TRACKING, self._camera, self._by_map(), wheels)
            guess = Step(before.inverse() @ self._camera.pose, None)
            return self.base.advance(now, State.LOST, self._camera, guess, wheels)
        self._camera = replace(
            self._camera, pose=self.segment.last.pose, depth=self.segment.last.depth
        )
        motion = before.inverse() @ self._camera.pose
        unbroken = self.fix is not None and self.fix.stamp_ns == self._seen_ns
        self._velocity, self._seen_ns = motion.vector * unbroken * 1e9 / (now - self._seen_ns), now
        self._memories.append(Memory.of(self.segment))
        self._rule.update(self.segment, support.landmarks)
        step, travels = Step(motion, support.covariance), _is_travel(motion, support)
        # A camera that stands still or only turns needs no depths.
        held = support.with_depth if travels else support.points
        weak = held < _AMPLE_POINTS or self.segment.moving.mixed
        away = self._camera.pose.distance_to(self._start) / self._camera.depth
        self._standstill.update(self.segment)
        if self._standstill.contradicted or (not self.segment.has_scale and away > _SET_OFF):
            step, weak = Step(motion.scaled(0), None), True
        crowded = self.segment.moving.crowded and step.covariance is not None
        self._hidden_until_ns = now + _HIDDEN_NS if crowded else 0
        state = State.WEAK if weak else State.TRACKING
        return self.base.advance(now, state, self._camera, step, wheels)

    def coast(self) -> Fix | None:
        """Without an image, as far as the wheels have come. None if they have nothing new."""
        now = self.base.wheels.newest_ns
        if now is None or (self.fix and now <= self.fix.stamp_ns):
            return None
        wheels = self.base.wheel_step(now)
        if wheels:
            self._camera = replace(self._camera, pose=self._predicted(now, wheels))
        return self.base.advance(now, State.LOST, self._camera, Step(Pose.identity(), None), wheels)

    def take_up(self, local: LocalMap) -> Fix | None:
        """Gives a fix if the map has placed a frame that the tracker could not, or has not had."""
        keyframe, fix = local.keyframes[0], self.fix
        if keyframe.camera == self._given:
            self._lens = local.lens
        if memory := self._recall(keyframe.stamp_ns):
            self._take_landmarks(memory, local)
            self.base.take_up(local, self._camera)
            if not fix or fix.known or fix.stamp_ns != memory.sighting.stamp_ns:
                return None
        elif self._given is None and not (fix and fix.stamp_ns == keyframe.stamp_ns):
            tie = _tie(local, Similarity(keyframe.world_from_camera), scaled=True)
            self.base.take_up(local, CameraState())
            self._camera = CameraState(depth=keyframe.depth).tied(tie)
        else:
            return None
        stamp_ns = memory.sighting.stamp_ns if memory else keyframe.stamp_ns
        if not self.base.can_catch_up(self._camera):
            if memory:
                return None
            self.base.may_have_jumped = True
        fix = self.base.advance(stamp_ns, State.TRACKING, self._camera, self._by_map(), None)
        self._velocity = self.base.camera_velocity(self._camera)
        return fix

    def _check(self, frame: Frame) -> None:
        """After a jump back in time or a change of camera, only the odometry's pose is kept.
        A segment without depth ends when depth comes."""
        back = self.fix.stamp_ns - frame.stamp_ns if self.fix else -1
        if 0 <= back < TIME_JUMP_NS:
            raise FrameError(Drop.OUT_OF_ORDER, "its stamp is not later than the last image's")
        if abs(back) > _SHORT_LOSS_NS:  # nothing is known of what went on in between
            self._hidden_until_ns = 0
        if frame.camera != self._given:
            self._lens = frame.camera
        if back > 0 or frame.camera != self._given:
            self.segment = self._earlier = self._keyframe = None
            self._given, self._velocity, self._seen_ns = frame.camera, np.zeros(6), 0
            self._memories.clear()
        if frame.depth is not None:
            self._depth_ns = frame.stamp_ns
            if self.segment and not self.segment.metric:
                self.segment = self._earlier = None

    def _predicted(self, now: int, wheels: Pose | None) -> Pose:
        camera, fix = self._camera, self.fix
        if wheels and not (fix and fix.state is not State.LOST and now - fix.stamp_ns < _COAST_NS):
            motion = Step(wheels, None).of_other(self.base.mount.camera_from_base).motion
            return camera.pose @ motion.scaled(camera.metric / camera.unit)
        if (
            not fix
            or fix.stamp_ns - self._seen_ns > _COAST_NS
            or now - self._seen_ns > _SHORT_LOSS_NS
        ):
            return camera.pose
        return camera.pose @ Pose.from_vector(self._velocity * (now - fix.stamp_ns) / 1e9)

    def _follow(self, frame: Frame, image: Pyramid, predicted: Pose) -> Support | None:
        """The earlier segment goes first, since it has the map's landmarks."""
        if self._earlier:
            segment, camera = self._earlier
            if support := segment.follow(frame, image, predicted):
                self.segment, self._camera, self._earlier = segment, camera, None
                return support
            if frame.stamp_ns - segment.last.stamp_ns > _SHORT_LOSS_NS:
                self._earlier = None
        return self.segment.follow(frame, image, predicted) if self.segment else None

    def _start_segment(self, frame: Frame, image: Pyramid) -> bool:
        lost, now, camera = self.segment, frame.stamp_ns, self._camera
        if frame.depth is None and self._depth_ns and 0 < now - self._depth_ns < _SHORT_LOSS_NS:
            return False  # the next frame will have its depth, and give metres at once
        if now < self._hidden_until_ns:
            return False
        depth = camera.depth * (1 if frame.depth is None else camera.unit)
        first = Sighting(now, image, Exposure(camera.pose), depth)
        # What moved a moment ago still does, unless it has hidden the world for too long.
        recent = lost and now - lost.last.stamp_ns < _SHORT_LOSS_NS
        moving = lost.moving if lost and recent else None
        segment = Segment(frame, first, self._lens or frame.camera, self._readout, moving)
        if len(segment.points) < MIN_POINTS:
            return False
        if lost and (camera.tie or not self._earlier):
            self._earlier = lost, camera
        if now - self._seen_ns > _SHORT_LOSS_NS:
            self.base.may_have_jumped = True
        unit = 1.0 if segment.metric else camera.unit
        self._camera = CameraState(camera.pose, segment.last.depth, unit, segment.metric)
        if lost and lost.last.stamp_ns == lost.start_ns:  # it may be the speed that misleads
            self._velocity = np.zeros(6)
        self.segment, self._seen_ns, self._start = segment, now, camera.pose
        self._memories.append(Memory.of(segment))
        self._rule.ask(segment)
        return True

    def _recall(self, stamp_ns: int) -> Memory | None:
        """Of the last keyframe, or of a recent frame of this segment."""
        gaps = {
            abs(memory.sighting.stamp_ns - stamp_ns): memory
            for memory in filter(None, (*self._memories, self._keyframe))
            if memory.segment is self.segment
        }
        gap = min(gaps, default=_SAME_FRAME_NS)
        return gaps[gap] if gap < _SAME_FRAME_NS else None

    def _take_landmarks(self, memory: Memory, local: LocalMap) -> None:
        before, keyframe = self._camera.tie, local.keyframes[0]
        unchanged = before and before.scaled and before.revision == local.revision
        uptake = landmarks.take_up(
            memory, local, before.map_from_own.scale if before and unchanged else None
        )
        pose = keyframe.world_from_camera @ uptake.pose.scaled(uptake.unit).inverse()
        scaled = bool(unchanged or uptake.landmarks or (memory.segment.metric and local.metric))
        self._camera = self._camera.tied(_tie(local, Similarity(pose, uptake.unit), scaled))
        self._keyframe = memory
        self._rule.answered(memory.sighting.stamp_ns, uptake.landmarks)
        earlier = self._earlier and self._earlier[1].tie
        if earlier and uptake.landmarks and earlier.revision == local.revision:
            self._earlier = None

    def _by_map(self) -> Step:
        """No motion, known as well as a keyframe's pose is."""
        sigmas = _KEYFRAME_SIGMA * np.repeat([self._camera.depth, 1], 3)
        return Step(Pose.identity(), np.diag(sigmas**2), is_gap=True)


def _tie(local: LocalMap, map_from_own: Similarity, scaled: bool) -> Tie:
    return Tie(
        local.keyframes[0], map_from_own, scaled, local.metric, local.detached, local.revision
    )


def _is_travel(motion: Pose, support: Support) -> bool:
    shift = motion.translation
    return bool(shift @ np.linalg.solve(support.covariance[:3, :3], shift) > _TRAVELS)
