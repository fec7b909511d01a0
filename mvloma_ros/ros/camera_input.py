"""A camera's topics, joined into frames."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from rclpy.node import Node

from mvloma_ros.checks.findings import Finding
from mvloma_ros.checks.stamps import check_clock
from mvloma_ros.core.settings import SubscriptionSettings
from mvloma_ros.io.calibration.cameras import is_rectified, read_camera
from mvloma_ros.io.images.decoding import IMAGE_TYPES, INFO_TYPES, stamp_ns
from mvloma_ros.io.recordings.assembly import FrameAssembler
from mvloma_ros.io.recordings.recording import Entry
from mvloma_ros.ros.health import RECENT_SECONDS, Health
from mvloma_ros.ros.subscription import FollowingSubscription

_STALLED_SECONDS = 1.0
"""With no further image, the last ones stop waiting for their calibration and depth."""
_CONNECTING_SECONDS = 3.0
"""DDS finds each topic on its own, and a slow CameraInfo comes once a second."""


class CameraInput:
    def __init__(
        self,
        node: Node,
        settings: SubscriptionSettings,
        health: Health,
        on_entry: Callable[[Entry], None],
    ) -> None:
        self._node, self._health, self._on_entry = node, health, on_entry
        self.image_topic: str = node.resolve_topic_name("camera/image_raw")
        rectified, camera = is_rectified(settings.image_type, self.image_topic), None
        if settings.camera_file:
            camera = read_camera(
                Path(settings.camera_file).expanduser(), rectified, self.image_topic
            )
        self._assembler = FrameAssembler(rectified, camera, settings.depth, settings.depth_scale)
        self._wanted: dict[str, tuple[Any, ...]] = {
            "image": ("camera/image_raw", IMAGE_TYPES, self._on_image)
        }
        if camera is None:
            self._wanted["camera_info"] = ("camera/camera_info", INFO_TYPES, self._on_info)
        if settings.depth:
            self._wanted["depth"] = ("camera/depth/image_raw", IMAGE_TYPES, self._on_depth)
        self._subscribe = partial(FollowingSubscription, node, reliability=settings.reliability)
        self._inputs: dict[str, FollowingSubscription] = {}
        self._opened = self._heard = self._streaming_since = self._lag = 0.0
        self._has_info = False

    def open(self) -> None:
        self._opened, self._streaming_since = time.monotonic(), 0.0
        # The calibration first, so that a latched one is there before the first image.
        self._inputs = {name: self._subscribe(*self._wanted[name]) for name in sorted(self._wanted)}

    def close(self) -> None:
        for subscription in self._inputs.values():
            subscription.close()
        self._inputs = {}
        self._pass_on(flush=True)

    def follow(self) -> None:
        """Call this regularly."""
        for subscription in self._inputs.values():
            subscription.follow()
        if time.monotonic() - self._heard > _STALLED_SECONDS:
            self._pass_on(flush=True)

    @property
    def starting(self) -> bool:
        """Whether images began so lately that the other topics may still be connecting."""
        return time.monotonic() - self._streaming_since < _CONNECTING_SECONDS

    def clock(self) -> Finding:
        return check_clock(self._lag, bool(self._node.count_publishers("/clock")))

    def silences(self) -> list[str]:
        """For each topic that has been silent for some seconds, the likely fix."""
        if time.monotonic() - self._opened < RECENT_SECONDS:
            return []
        recent = self._health.recent()[0]
        heard = {
            "image": recent["received"],
            "depth": recent["depth"],
            "camera_info": self._has_info,
        }
        return [
            f"nothing on {subscription.topic}: {self._advice(name, subscription)}"
            for name, subscription in self._inputs.items()
            if not heard[name]
        ]

    def _advice(self, name: str, subscription: FollowingSubscription) -> str:
        if self._node.count_publishers(subscription.topic):
            return "it has a publisher, so check its type and QoS with `mvloma doctor --live`"
        others = ", ".join(subscription.alternatives()) or "its topic"
        advice = f"start the camera, or launch with {name}_topic:= set to {others}"
        return advice + (", or with camera_file:=" if name == "camera_info" else "")

    def _on_image(self, image: Any) -> None:
        self._health.count("received")
        self._heard = time.monotonic()
        self._streaming_since = self._streaming_since or self._heard
        now_ns, own_ns = self._node.get_clock().now().nanoseconds, stamp_ns(image)
        self._lag = (now_ns - own_ns) / 1e9 if own_ns else 0.0
        self._assembler.add_image(image, now_ns)
        self._pass_on()

    def _on_info(self, info: Any) -> None:
        self._has_info = True
        self._assembler.add_info(info)
        self._pass_on()

    def _on_depth(self, depth: Any) -> None:
        self._health.count("depth")
        self._assembler.add_depth(depth, self._node.get_clock().now().nanoseconds)
        self._pass_on()

    def _pass_on(self, flush: bool = False) -> None:
        for entry in self._assembler.ready(flush):
            self._on_entry(entry)
