"""Listens to a camera's topics for a while, as the star matcher would."""

import statistics
import time
from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions

from mvloma_ros.core.errors import InputError
from mvloma_ros.doctor.sample import Sample
from mvloma_ros.doctor.topics import Hearing, Topic
from mvloma_ros.io.images.decoding import IMAGE_TYPES, INFO_TYPES, stamp_ns
from mvloma_ros.io.recordings.assembly import FrameAssembler
from mvloma_ros.ros.subscription import FollowingSubscription

_DISCOVERY_SECONDS = 5.0
_TYPES = {"image": IMAGE_TYPES, "camera_info": INFO_TYPES, "depth": IMAGE_TYPES}


class _Probe(Node):
    def __init__(
        self, topics: Mapping[str, str], assembler: FrameAssembler, reliability: str
    ) -> None:
        super().__init__("mvloma_doctor", start_parameter_services=False, enable_rosout=False)
        self._assembler, self._sample = assembler, Sample()
        self._heard: Counter[str] = Counter()
        self._lags: list[float] = []
        self._inputs = {
            role: FollowingSubscription(
                self, name, _TYPES[role], partial(self._on_message, role), reliability
            )
            for role, name in topics.items()
        }

    def follow(self) -> bool:
        """Whether any topic has a publisher yet."""
        for subscription in self._inputs.values():
            subscription.follow()
        return any(self.count_publishers(each.topic) for each in self._inputs.values())

    def hearing(self) -> Hearing:
        topics = {role: self._topic(role) for role in self._inputs}
        self._take_frames(flush=True)
        lag = statistics.median(self._lags) if self._lags else None
        return Hearing(topics, self._sample, lag, bool(self.count_publishers("/clock")))

    def _on_message(self, role: str, message: Any) -> None:
        self._heard[role] += 1
        if role == "camera_info":
            self._assembler.add_info(message)
        elif role == "depth":
            self._assembler.add_depth(message, time.time_ns())
        else:
            if stamp := stamp_ns(message):
                self._lags.append(time.time() - stamp / 1e9)
            # An image is not at fault for coming before the first CameraInfo or depth image.
            if all(self._heard[other] for other in self._inputs):
                self._assembler.add_image(message, time.time_ns())
        self._take_frames()

    def _take_frames(self, flush: bool = False) -> None:
        for entry in self._assembler.ready(flush):
            self._sample.add(entry)

    def _topic(self, role: str) -> Topic:
        name = self._inputs[role].topic
        publishers = self.get_publishers_info_by_topic(name)
        return Topic(
            name,
            _TYPES[role],
            [publisher.topic_type for publisher in publishers],
            any(p.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT for p in publishers),
            self._inputs[role].alternatives(),
            self._heard[role],
        )


def listen(
    topics: Mapping[str, str], assembler: FrameAssembler, reliability: str, seconds: float
) -> Hearing:
    """`topics` are by role. The `seconds` count from when a publisher is found."""
    try:
        try:
            rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
            probe, executor = _Probe(topics, assembler, reliability), SingleThreadedExecutor()
        except RuntimeError as error:
            cause = str(error).partition(", at ")[0]
            raise InputError(
                f"cannot listen to {', '.join(topics.values())} ({cause}); check those names, "
                "ROS_DOMAIN_ID and RMW_IMPLEMENTATION"
            ) from error
        executor.add_node(probe)
        deadline, found = time.monotonic() + _DISCOVERY_SECONDS, False
        while time.monotonic() < deadline:
            if probe.follow() and not found:
                deadline, found = time.monotonic() + seconds, True
            executor.spin_once(timeout_sec=0.05)
        hearing = probe.hearing()
        executor.shutdown()
        probe.destroy_node()
        return hearing
    finally:
        rclpy.try_shutdown()
