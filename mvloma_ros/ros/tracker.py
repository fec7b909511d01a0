"""The tracker node: images and the local map in, odometry out."""

import gc
import time
from collections import deque
from pathlib import Path
from statistics import median
from typing import Any

import cv2
from mvloma_msgs.msg import KeyframeRequest, LocalMap
from rclpy.node import Node
from threadpoolctl import threadpool_limits

from mvloma_ros.checks.monitor import StreamMonitor
from mvloma_ros.core.errors import Drop, FrameError, MissingInput
from mvloma_ros.core.settings import TrackerSettings
from mvloma_ros.frontend.mask import ViewMask
from mvloma_ros.io.messages.keyframe_requests import request_message
from mvloma_ros.io.messages.local_maps import local_map_of
from mvloma_ros.io.recordings.recording import Entry
from mvloma_ros.ros.camera_input import CameraInput
from mvloma_ros.ros.convert import make_message
from mvloma_ros.ros.diagnostics import OK, WARN, Diagnostics
from mvloma_ros.ros.frames import Mounts
from mvloma_ros.ros.health import Health
from mvloma_ros.ros.odometry_outputs import OdometryOutputs
from mvloma_ros.ros.parameters import Parameters
from mvloma_ros.ros.process import STEADY
from mvloma_ros.ros.transforms import MapToExternalOdom, Transforms
from mvloma_ros.ros.wheels import Wheels
from mvloma_ros.tracking.fix import Fix, State
from mvloma_ros.tracking.tracker import Tracker

_TICK_SECONDS = 0.05
_SILENT_SECONDS, _SILENT_PERIODS = 0.3, 2.5
"""With no usable image for this long, and for so many of the camera's periods, it is lost."""
_DOTS_EVERY = 7
"""Frames. Odd, since some projectors light every other one."""


class TrackerNode(Node):
    """All its work is done on the executor's thread, and none of it takes longer than a frame."""

    def __init__(self) -> None:
        super().__init__("tracker", automatically_declare_parameters_from_overrides=True)
        self._settings = settings = Parameters(self, TrackerSettings).settings
        threadpool_limits(1, "blas")  # the other cores are the matcher's
        cv2.setNumThreads(1)
        self._tracker, self._mounts = Tracker(settings), Mounts(self, settings)
        self._monitor, self._health = StreamMonitor(settings, _DOTS_EVERY), Health()
        self._mask = ViewMask(Path(settings.mask).expanduser()) if settings.mask else None
        self._outputs, self._diagnostics = OdometryOutputs(self, settings), Diagnostics(self)
        self._requests = self.create_publisher(KeyframeRequest, "mvloma/keyframe_request", 1)
        self._maps = self.create_subscription(LocalMap, "mvloma/local_map", self._on_local_map, 10)
        self._transforms: Transforms | None = None
        if settings.publish_tf and settings.external_odom:
            self._transforms = MapToExternalOdom(self, settings, self._mounts)
        elif settings.publish_tf:
            self._transforms = Transforms(self, settings)
        self._wheels = Wheels(self, self._mounts, self._tracker.base.wheels, settings)
        self._camera = CameraInput(self, settings, self._health, self._on_entry)
        self._camera.open()
        self._frame_id, self._silent = "", False
        self._arrivals: deque[float] = deque(maxlen=2)
        self._milliseconds: deque[float] = deque(maxlen=30)
        self._mappers: set[bytes] = set()
        self._had_mapper = False
        self.create_timer(_TICK_SECONDS, self._tick, clock=STEADY)
        self.create_timer(0.25, self._camera.follow, clock=STEADY)
        self.create_timer(1.0, self._report, clock=STEADY)
        gc.freeze()  # or each full collection would walk the libraries, for a frame's time

    def _on_entry(self, entry: Entry) -> None:
        start = time.monotonic()
        try:
            frame = self._monitor.admit(entry.load())
            self._frame_id = frame.frame_id
            self._tracker.base.mount = self._mounts.of(frame.frame_id)
            mask = self._mask.fitted(frame.image) if self._mask else None
            fix = self._tracker.track(frame, mask)
        except FrameError as error:
            starting = isinstance(error, MissingInput) and self._camera.starting
            self._health.drop(Drop.STARTING if starting else error.cause, str(error))
            if error.cause is Drop.OUT_OF_ORDER:  # stop coasting, or the wheels stay ahead for good
                self._arrivals.append(start)
            return
        self._publish(fix)
        request = request_message(make_message, self._tracker.request(), frame.frame_id)
        self._requests.publish(request)
        self._health.count("processed")
        self._arrivals.append(start)
        self._milliseconds.append(1e3 * (time.monotonic() - start))
        self._silent = False

    def _on_local_map(self, message: Any) -> None:
        local, tracker = local_map_of(message), self._tracker
        if not self._arrivals:  # a bag of edges has no images, and gives poses of its keyframes
            self._frame_id = message.keyframes[0].camera.header.frame_id
            tracker.base.mount = self._mounts.of(self._frame_id)
        if late := tracker.take_up(local):
            self._publish(late)
        if fix := tracker.fix:
            if self._transforms:
                self._transforms.correct(fix, tracker.base.mount.base, message.header.frame_id)
            self._outputs.draw(fix, local)

    def _publish(self, fix: Fix) -> None:
        base = self._tracker.base.mount.base
        self._outputs.publish(fix, base, self._frame_id)
        if self._transforms:
            self._transforms.publish(
                fix, base, self._had_mapper or bool(self.count_publishers(self._maps.topic_name))
            )

    def _tick(self) -> None:
        fix, arrivals = self._tracker.fix, self._arrivals
        if fix and arrivals:
            patience = max(_SILENT_SECONDS, _SILENT_PERIODS * (arrivals[-1] - arrivals[0]))
            if time.monotonic() - arrivals[-1] > patience:
                if blind := self._tracker.coast():
                    self._publish(blind)
                elif not self._silent:
                    self._outputs.publish_state(fix, State.LOST, self._frame_id)
                self._silent = True

    def _report(self) -> None:
        self._health.tick()
        # A map that has started again knows none of the keyframes so far.
        publishers = self.get_publishers_info_by_topic(self._maps.topic_name)
        mappers, before = {bytes(each.endpoint_gid) for each in publishers}, self._mappers
        self._mappers, fix = mappers, self._tracker.fix
        if mappers - before and self._had_mapper:
            self._tracker.ask()
        self._had_mapper |= bool(mappers)
        problems = self._wheels.problems() + (
            self._transforms.problems() if self._transforms else []
        )
        # The matcher reports what is wrong with the images, so that the log has it once.
        state = None if fix is None else State.LOST if self._silent else fix.state
        if state is State.LOST:
            problems.insert(
                0, "lost: " + ("no usable images" if self._silent else "nothing to follow")
            )
        totals, (recent, seconds) = self._health.totals(), self._health.recent()
        values = {
            "metric": bool(fix and fix.metric),
            "pose_hz": round(recent["processed"] / seconds, 1),
            "tracking_ms": round(median(self._milliseconds or [0]), 1),
            "received": totals["received"],
            "processed": totals["processed"],
        }
        message = "; ".join(problems) or (state.value if state else "waiting for images")
        self._diagnostics.publish(WARN if problems else OK, message, values)


make_node = TrackerNode
