"""A robot's side of the nodes, for scripts that run in a network namespace."""

import json
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import cv2
from rclpy.parameter import Parameter

from mvloma_ros.io.calibration.cameras import read_camera
from mvloma_ros.io.recordings.dataset import DatasetRecording
from mvloma_ros.io.recordings.layouts.tum import Tum
from mvloma_ros.ros.convert import camera_messages, image_message, message_type

FAST = ["model:=mvloma-xs", "keyframe_motion:=0"]


def read_frames(folder, depth=False):
    camera = read_camera(Path(folder, "camera.yaml"))
    return [entry.load() for entry in DatasetRecording(Tum(Path(folder)), camera, depth)]


class Rig:
    """Hears topics, calls services, and sends one frame at a time."""

    def __init__(self, player, prefix="", images="Image"):
        self.player, self.prefix = player, prefix
        self.heard, self.stamp_ns = defaultdict(list), 10**11
        self.images, self.infos, self.depths = (
            player.create_publisher(
                message_type(f"sensor_msgs/msg/{kind}"), f"/{prefix}camera/{name}", 5
            )
            for kind, name in (
                (images, "image_raw"),
                ("CameraInfo", "camera_info"),
                ("Image", "depth/image_raw"),
            )
        )
        self.hear("/diagnostics", "diagnostic_msgs/msg/DiagnosticArray")
        self.stars = self.hear("mvloma/edges", "mvloma_msgs/msg/StarEdges")

    def hear(self, topic, kind):
        name = topic if topic.startswith("/") else f"/{self.prefix}{topic}"
        subscription = self.player.create_subscription(
            message_type(kind), name, self.heard[topic].append, 100
        )
        self.until(lambda: subscription.get_publisher_count())
        return self.heard[topic]

    def until(self, condition, seconds=60):
        assert self.player.spin_until(lambda: bool(condition()), seconds), self.heard[
            "/diagnostics"
        ][-3:]

    def pause(self, seconds):
        self.player.spin_until(lambda: False, seconds)

    def let_the_nodes_meet(self):
        """Having found this one, they may still miss each other until DDS's next announcement."""
        self.pause(3.5)

    def status(self, condition=lambda status: True, node="star_matcher"):
        """The first diagnostic from now on that meets the condition."""
        reports, name = self.heard["/diagnostics"], f"/{self.prefix}{node}"
        self.pause(0.05)
        reports.clear()

        def matching():
            ours = [status for report in reports for status in report.status if status.name == name]
            found = [
                {"level": ord(s.level), "message": s.message} | {v.key: v.value for v in s.values}
                for s in ours
            ]
            return [status for status in found if condition(status)]

        self.until(matching)
        return matching()[0]

    def request(self, name, kind, **fields):
        client = self.player.create_client(message_type(kind), f"/{self.prefix}{name}")
        self.until(client.service_is_ready)
        return client.call_async(client.srv_type.Request(**fields))

    def call(self, name, kind, **fields):
        future = self.request(name, kind, **fields)
        self.until(future.done)
        return future.result()

    def set(self, name, value):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        kind = "rcl_interfaces/srv/SetParameters"
        (result,) = self.call("star_matcher/set_parameters", kind, parameters=parameters).results
        return result.successful or result.reason

    def send(self, frame, spoil=None, step_ns=10**8):
        self.until(self.images.get_subscription_count)
        self.stamp_ns += step_ns
        image, info = camera_messages(replace(frame, stamp_ns=self.stamp_ns))
        if spoil:
            spoil(image, info)
        if frame.depth is not None:
            self.until(self.depths.get_subscription_count)
            depth = image_message(image.header, frame.depth.view("u1"))
            depth.encoding, depth.width = "32FC1", frame.depth.shape[1]
            self.depths.publish(depth)
        if not isinstance(image, self.images.msg_type):
            data = cv2.imencode(".jpg", frame.image)[1].tobytes()
            image = self.images.msg_type(header=image.header, format="jpg", data=data)
        self.infos.publish(info)
        self.images.publish(image)

    def star(self, frame, **how):
        count = len(self.stars)
        self.send(frame, **how)
        self.until(lambda: len(self.stars) > count)
        return self.stars[-1]

    def start(self, frame, **how):
        """A run's first keyframe, which has no star to wait for."""
        before = int(self.status()["keyframes"])
        self.send(frame, **how)
        return self.status(lambda status: int(status["keyframes"]) > before)


def save(found):
    """For the test, at the path that the script was given last."""
    Path(sys.argv[-1]).write_text(json.dumps(found, default=float))
