"""The matcher's work on its own thread: frames and requests in, messages out."""

import time
from collections.abc import Callable, Generator
from functools import partial
from typing import Any

from mvloma_msgs.msg import Snapshot, StarEdges
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.limits import MAX_VIEWS
from mvloma_ros.core.settings import Settings
from mvloma_ros.core.star import Star
from mvloma_ros.frontend.pipeline import FrontEnd
from mvloma_ros.frontend.solver import StarSolver
from mvloma_ros.frontend.star_picture import StarPicture
from mvloma_ros.io.messages.basics import header_message, info_message
from mvloma_ros.io.messages.edges import star_message
from mvloma_ros.io.messages.snapshots import snapshot_message, snapshot_of
from mvloma_ros.io.recordings.recording import Entry
from mvloma_ros.ros.convert import image_message, make_message
from mvloma_ros.ros.frames import LATCHED
from mvloma_ros.ros.health import Health


class Outputs:
    def __init__(self, node: Node) -> None:
        self.edges = node.create_publisher(StarEdges, "mvloma/edges", 10)
        self.keyframes = node.create_publisher(Snapshot, "mvloma/keyframes", 10)
        self.camera = node.create_publisher(CameraInfo, "mvloma/camera_info", LATCHED)
        self.picture = node.create_publisher(Image, "mvloma/star_picture", 1)


class Matching:
    def __init__(self, settings: Settings, outputs: Outputs, health: Health) -> None:
        # Run ids start from the clock, so that they differ after a restart.
        self.front_end = FrontEnd(StarSolver(settings), run_id=time.time_ns() // 1000)
        self.wants_reset = False
        self._recall, self._outputs, self._health = self.front_end.recall, outputs, health
        self._settings = settings
        self._camera: Camera | None = None
        self._unsent: Star | None = None
        self._arrived = 0.0
        """When the latest frame did."""

    def process(self, entry: Entry, settings: Settings, arrived: float) -> None:
        if self.wants_reset:
            self.wants_reset = False
            self.front_end.reset()
        if settings is not self._settings:
            self._settings = settings
            self.front_end.tune(settings)
        self._arrived = arrived
        self._solve(partial(self.front_end.process, entry.load()))
        self._send_snapshot()
        self._health.count("processed")

    def serve_tracker(self) -> Generator[None, None, None]:
        """Its request may come just after the frame that it means."""
        self._solve(self.front_end.requested)
        yield from ()

    def _solve(self, work: Callable[[], Star | None]) -> None:
        retries, seen = self.front_end.solver.retries, self.front_end.monitor.counts.copy()
        if star := work():
            self._publish(star, self._arrived)
            self._health.count("keyframes")
            self._health.count("memory_retries", self.front_end.solver.retries - retries)
        self._health.count_all(self.front_end.monitor.counts - seen)

    def answer(self, request: Any, response: Any) -> Generator[None, None, None]:
        """Fills in a MatchStar response."""
        center, *neighbors = map(snapshot_of, (request.center, *request.neighbors))
        described = self._recall.describe(center)
        response.descriptor = described.descriptor.tolist()
        response.descriptor_space = described.descriptor_space
        star = yield from self._recall.match(center, neighbors)
        response.star, response.success = star_message(make_message, star, as_asked=True), True

    def suggest(self, message: Any) -> None:
        """From a Neighbors message."""
        self.front_end.suggest([snapshot_of(each) for each in message.keyframes[:MAX_VIEWS]])

    def _send_snapshot(self) -> None:
        """Also to a map that DDS finds only later, since a parked camera makes no other."""
        star, publisher = self._unsent, self._outputs.keyframes
        if star and publisher.get_subscription_count():
            self._unsent = None
            if star.center.key.run_id == self.front_end.run_id:
                publisher.publish(snapshot_message(make_message, self.front_end.snapshot(star)))

    def _publish(self, star: Star, arrived: float) -> None:
        outputs, center = self._outputs, star.center
        header = header_message(make_message, center.stamp_ns, center.frame_id)
        if center.camera != self._camera:
            self._camera = center.camera
            outputs.camera.publish(info_message(make_message, header, center.camera))
        if star.edges:
            outputs.edges.publish(star_message(make_message, star))
            self._health.add_star(star, time.monotonic() - arrived)
        self._unsent = star
        self._send_snapshot()
        if outputs.picture.get_subscription_count():
            outputs.picture.publish(image_message(header, StarPicture.of(star).drawn()))
