"""A stand-in for a robot: starts the node, publishes frames to it and hears its edges."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager

import rclpy
from mvloma_msgs.msg import StarEdges
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CameraInfo, Image

from mvloma_ros.core.errors import InputError
from mvloma_ros.core.frame import Frame
from mvloma_ros.ros.convert import camera_messages

_START_SECONDS = 900  # the first start downloads the backbone
_QUIET_SECONDS = 2.0


class Player(Node):
    def __init__(self, namespace: str, matcher: "subprocess.Popen[bytes]", qos: QoSProfile) -> None:
        super().__init__("player", namespace=namespace)
        self.matcher, self._spinner = matcher, SingleThreadedExecutor()
        self._spinner.add_node(self)
        self._qos = qos
        self.open_camera()
        self._heard: list[StarEdges] = []
        self._edges = self.create_subscription(StarEdges, "mvloma/edges", self._heard.append, 100)

    def open_camera(self) -> None:
        self.images = self.create_publisher(Image, "camera/image_raw", self._qos)
        self.infos = self.create_publisher(CameraInfo, "camera/camera_info", self._qos)
        self.depths = self.create_publisher(Image, "camera/depth/image_raw", self._qos)

    def close_camera(self) -> None:
        for publisher in self.images, self.infos, self.depths:
            self.destroy_publisher(publisher)

    def play(self, frames: Iterable[Frame], rate: float) -> Iterator[StarEdges]:
        """Publish `frames` at `rate` a second, and yield each star as it arrives."""
        if not self.spin_until(self.is_connected, _START_SECONDS):
            raise InputError(
                "the node did not connect; check that DDS can use the loopback interface"
            )
        due, answered = time.monotonic() + 0.5, False
        for frame in frames:
            image, info = camera_messages(frame)
            self.infos.publish(info)
            answered = (yield from self.stars_until(due)) or answered
            self.images.publish(image)
            due = max(due + 1 / rate, time.monotonic())
        while self.spin_until(lambda: bool(self._heard), _QUIET_SECONDS * (1 if answered else 10)):
            answered = True
            yield self._heard.pop(0)

    def stars_until(self, deadline: float) -> Generator[StarEdges, None, bool]:
        answered = False
        while self.spin_until(lambda: bool(self._heard), deadline - time.monotonic()):
            answered = True
            yield self._heard.pop(0)
        return answered

    def is_connected(self, listeners: int = 1) -> bool:
        """With a tracker, two nodes listen to the camera."""
        listening = min(p.get_subscription_count() for p in (self.images, self.infos)) >= listeners
        return bool(listening and self.count_publishers(self._edges.topic_name))

    def spin_until(self, condition: Callable[[], bool], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not condition():
            if self.matcher.poll() is not None:
                raise InputError("the node stopped; its own message, above, gives the cause")
            self._spinner.spin_once(timeout_sec=min(0.05, max(0, deadline - time.monotonic())))
            if time.monotonic() >= deadline:
                break
        return condition()


@contextmanager
def running_node(
    parameters: Sequence[str] = (),
    namespace: str = "/",
    qos: QoSProfile | None = None,
    slam: bool = False,
) -> Iterator[Player]:
    """The real node in its own process. `parameters` are `name:=value`. DDS stays on this host."""
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":  # later ones warn that this name is deprecated
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    command = [sys.executable, "-m", "mvloma_ros", "run", *["--slam"] * slam]
    command += ["--ros-args", "-r", f"__ns:={namespace}"]
    command += [word for parameter in parameters for word in ("-p", parameter)]
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    with subprocess.Popen(command) as matcher:
        try:
            player = Player(namespace, matcher, qos or QoSProfile(depth=5))
            yield player
            player.destroy_node()
        finally:
            matcher.send_signal(signal.SIGINT)
            rclpy.try_shutdown()
