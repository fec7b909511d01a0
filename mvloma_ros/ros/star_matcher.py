"""The star_matcher node: Image and CameraInfo in, StarEdges out."""

import signal
import time
import traceback
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import rclpy
from mvloma_msgs.msg import StarEdges
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from rclpy.task import Future

from mvloma_ros.errors import InputError
from mvloma_ros.frontend.pipeline import FrontEnd
from mvloma_ros.frontend.solver import StarSolver
from mvloma_ros.io.calibration import camera_from_info, is_rectified
from mvloma_ros.io.images import IMAGE_TYPES, INFO_TYPES, frame_from_messages, stamp_ns
from mvloma_ros.io.messages import star_message
from mvloma_ros.io.pairing import DepthPairing
from mvloma_ros.ros.convert import make_message
from mvloma_ros.ros.parameters import declare_settings
from mvloma_ros.ros.subscription import FollowingSubscription
from mvloma_ros.ros.worker import LatestWorker

_PATIENCE_SECONDS = 5.0


class StarMatcherNode(Node):
    def __init__(self) -> None:
        super().__init__("star_matcher", automatically_declare_parameters_from_overrides=True)
        self._settings = settings = declare_settings(self)
        # Each thread that runs torch keeps its own OpenMP team. Were the main thread to have one
        # too, the worker's would no longer spin between operations, and would be far slower.
        with ThreadPoolExecutor(1) as loader:
            solver = loader.submit(StarSolver, settings).result()
        # Run ids start from the clock, so that they differ after a restart.
        self._front_end = FrontEnd(solver, run_id=time.time_ns() // 1000)
        self._info: Any = None
        self._pairing: DepthPairing[Any, Any] = DepthPairing()
        self._counts: Counter[str] = Counter()
        self._counts_before: Counter[str] = Counter()

        self._edges = self.create_publisher(StarEdges, "mvloma/edges", 10)
        subscribe = partial(FollowingSubscription, self, reliability=settings.reliability)
        self._inputs = {
            "camera_info": subscribe("camera/camera_info", INFO_TYPES, self._on_info),
            "image": subscribe("camera/image_raw", IMAGE_TYPES, self._on_image),
        }
        if settings.depth:
            self._inputs["depth"] = subscribe(
                "camera/depth/image_raw", IMAGE_TYPES[:1], self._on_depth
            )
        self._rectified = is_rectified(settings.image_type, self._inputs["image"].topic)
        # A simulator's clock may stand still.
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(0.25, self._follow_publishers, clock=steady)
        self.create_timer(_PATIENCE_SECONDS, self._report_silence, clock=steady)
        self._worker = LatestWorker(self._on_error)
        self.get_logger().info(
            f"{settings.model} runs on {solver.matcher.runtime}; "
            f"{self._inputs['image'].topic} in, {self._edges.topic_name} out"
        )

    def _on_info(self, info: Any) -> None:
        self._info = info

    def _on_image(self, image: Any) -> None:
        self._counts["image"] += 1
        self._pairing.add_image(stamp_ns(image), image)
        self._submit_ready()

    def _on_depth(self, depth: Any) -> None:
        self._counts["depth"] += 1
        self._pairing.add_depth(stamp_ns(depth), depth)
        self._submit_ready()

    def _submit_ready(self) -> None:
        for image, depth in self._pairing.ready(flush=not self._settings.depth):
            if self._info is not None:
                self._worker.submit(partial(self._process, image, self._info, depth))

    def _process(self, image: Any, info: Any, depth: Any) -> None:
        """On the worker thread."""
        frame = frame_from_messages(image, camera_from_info(info, self._rectified), depth)
        late = self._front_end.counts["out_of_order"]
        if star := self._front_end.process(frame):
            self._edges.publish(star_message(make_message, star))
        if self._front_end.counts["out_of_order"] > late:
            raise InputError(f"its stamp, {frame.stamp_ns} ns, is not later than the last image's")

    def _on_error(self, error: Exception) -> None:
        self._counts["unusable"] += 1
        expected = isinstance(error, InputError)
        cause = str(error) if expected else "".join(traceback.format_exception(error))
        self.get_logger().error(
            f"Dropped a frame: {cause}", throttle_duration_sec=_PATIENCE_SECONDS
        )

    def _follow_publishers(self) -> None:
        for subscription in self._inputs.values():
            subscription.follow()

    def _report_silence(self) -> None:
        heard, self._counts_before = self._counts - self._counts_before, self._counts.copy()
        heard["camera_info"] = self._info is not None
        for name, subscription in self._inputs.items():
            if heard[name]:
                continue
            if self.count_publishers(subscription.topic):
                advice = "it has a publisher, so check that it is sending, its type and its QoS"
            else:
                others = ", ".join(subscription.alternatives()) or "its topic"
                advice = f"start the camera, or launch with {name}_topic:= set to {others}"
            self.get_logger().warning(f"Nothing on {subscription.topic}: {advice}")

    def destroy_node(self) -> None:
        self._worker.stop()
        super().destroy_node()
        print(
            f"{self._counts['image']} images: {self._front_end.counts['keyframes']} keyframes, "
            f"{self._worker.replaced} passed over, {self._counts['unusable']} unusable"
        )


def run(ros_arguments: Sequence[str]) -> None:
    """Spin until SIGINT or SIGTERM."""
    try:
        rclpy.init(
            args=["star_matcher", *ros_arguments], signal_handler_options=SignalHandlerOptions.NO
        )
    except RuntimeError as error:
        raise InputError(f"cannot start ROS: {' '.join(str(error).split())}") from error
    node, stopped = StarMatcherNode(), Future()

    def stop(*_: object) -> None:
        # Under `ros2 launch`, Ctrl-C arrives twice: from the terminal, and again from launch.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        stopped.set_result(None)

    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)
    try:
        rclpy.spin_until_future_complete(node, stopped)
    finally:
        node.destroy_node()
        rclpy.shutdown()
