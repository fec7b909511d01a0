"""A rendered robot that drives beside the nodes, for scripts in a network namespace."""

import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace

from rclpy.qos import DurabilityPolicy, QoSProfile
from rig import Rig
from tf2_msgs.msg import TFMessage

from benchmarks.room import BASE_FROM_CAMERA, Drive, room
from mvloma_ros.io.images.decoding import stamp_ns
from mvloma_ros.io.messages.basics import header_message, nanoseconds, pose_of_transform
from mvloma_ros.ros.convert import make_message, pose_of_message, tf_message

STEP_NS = 10**8
ROOM = room(1)


@contextmanager
def node(name, parameters):
    words = [word for parameter in parameters for word in ("-p", parameter)]
    command = [sys.executable, "-m", "mvloma_ros", "run", "--node", name, "--ros-args", *words]
    with subprocess.Popen(command) as process:
        try:
            yield process
        finally:
            process.terminate()


def numbers(pose):
    return [*pose.translation, *pose.quat_xyzw]


class Robot(Rig):
    """It sends a frame once the last has its odometry, so a slow machine only drives slowly."""

    def __init__(self, player, depth):
        super().__init__(player)
        self.depth, self.truth, self.marks = depth, [], {}
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self.static = player.create_publisher(TFMessage, "/tf_static", latched)
        header = header_message(make_message, 0, "base_link")
        self.static.publish(tf_message(header, "camera", BASE_FROM_CAMERA))
        self.odometry = self.hear("mvloma/odometry", "nav_msgs/msg/Odometry")
        self.tracking = self.hear("mvloma/tracking", "mvloma_msgs/msg/Tracking")
        self.requests = self.hear("mvloma/keyframe_request", "mvloma_msgs/msg/KeyframeRequest")
        self.maps = self.hear("mvloma/local_map", "mvloma_msgs/msg/LocalMap")
        self.transforms = self.hear("/tf", "tf2_msgs/msg/TFMessage")
        self.until(lambda: self.images.get_subscription_count() == 2)
        self.until(lambda: self.depths.get_subscription_count() == 2 * depth)
        self.until(lambda: self.static.get_subscription_count() == 2)
        self.status(lambda status: status["message"] != "not active")
        self.let_the_nodes_meet()

    def drive(self, name, bases, blind=False, before=None, mapped=True):
        """`before` is called with each frame's stamp and base, before the frame is sent."""
        first = len(self.truth)
        for base, frame in zip(bases, Drive(bases).frames(ROOM, self.depth), strict=True):
            self.truth.append((self.stamp_ns + STEP_NS, numbers(base)))
            if before:
                before(self.stamp_ns + STEP_NS, base)
            self.send(replace(frame, image=frame.image * (not blind)), step_ns=STEP_NS)
            self.until(lambda: self.odometry and stamp_ns(self.odometry[-1]) >= self.stamp_ns)
            if mapped and len(self.requests) > 3:  # a keyframe may come three frames late
                self.player.spin_until(lambda: self.has_answered(self.requests[-3]), 4)
        self.marks[name] = first, len(self.truth)

    def has_answered(self, request):
        return bool(self.maps) and stamp_ns(self.maps[-1]) >= nanoseconds(request.since)

    def found(self):
        self.pause(0.3)
        return {
            "truth": self.truth,
            "marks": self.marks,
            "states": [(stamp_ns(m), m.state) for m in self.tracking],
            "odometry": [
                {
                    "stamp": stamp_ns(m),
                    "frames": (m.header.frame_id, m.child_frame_id),
                    "pose": numbers(pose_of_message(m.pose.pose)),
                    "speed": m.twist.twist.linear.x,
                    "variance": m.pose.covariance[0],
                }
                for m in self.odometry
            ],
            "tf": [
                (
                    stamp_ns(t),
                    t.header.frame_id,
                    t.child_frame_id,
                    numbers(pose_of_transform(t.transform)),
                )
                for message in self.transforms
                for t in message.transforms
            ],
        }
