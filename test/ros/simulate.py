"""All three nodes on a simulator's robot, with its clock and its faults.

The images have no stamps and a body frame, and CameraInfo starts after them.

Usage: FOLDER OUTPUT
"""

import sys
from dataclasses import replace

import numpy as np
from rclpy.qos import DurabilityPolicy, QoSProfile
from rig import FAST, Rig, read_frames, save
from rosgraph_msgs.msg import Clock
from tf2_msgs.msg import TFMessage

from mvloma_ros.core.pose import Pose
from mvloma_ros.io.images.decoding import stamp_ns
from mvloma_ros.io.messages.basics import header_message, time_message
from mvloma_ros.ros.convert import camera_messages, make_message, pose_of_message, tf_message
from mvloma_ros.ros.player import running_node

parameters = [*FAST, "window:=3", "depth:=true", "publish_tf:=true", "use_sim_time:=true"]
frames, found = read_frames(sys.argv[1], depth=True), {}


def send(number, metres=1.0):
    """The simulator's clock runs from 50 s, and nothing else tells the time."""

    def unstamp(image, info):
        image.header.stamp = info.header.stamp = time_message(make_message, 0)

    clock.publish(Clock(clock=time_message(make_message, (500 + number) * 10**8)))
    rig.pause(0.2)
    frame = frames[number]
    rig.send(replace(frame, frame_id="camera_link", depth=frame.depth / metres), spoil=unstamp)


with running_node(parameters, slam=True) as player:
    clock = player.create_publisher(Clock, "/clock", 5)
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    static = player.create_publisher(TFMessage, "/tf_static", latched)
    mount = Pose(np.eye(3), np.array([0.2, 0, 0.5]))
    static.publish(tf_message(header_message(make_message, 0, "base_link"), "camera_link", mount))
    rig = Rig(player)
    odometry = rig.hear("mvloma/odometry", "nav_msgs/msg/Odometry")
    transforms = rig.hear("/tf", "tf2_msgs/msg/TFMessage")
    rig.until(
        lambda: clock.get_subscription_count() == 3 and rig.images.get_subscription_count() == 2
    )
    rig.let_the_nodes_meet()

    rig.images.publish(camera_messages(replace(frames[0], stamp_ns=0))[0])
    found["start"] = rig.status(lambda status: status["dropped_starting"] == "1")
    for number in range(4):
        send(number)
        rig.status(lambda status, number=number: int(status["keyframes"]) > number)
    rig.until(lambda: stamp_ns(odometry[-1]) == 503 * 10**8 and odometry[-1].pose.covariance[0] < 1)
    rig.until(lambda: any(t.header.frame_id == "map" for m in transforms for t in m.transforms))
    pose = pose_of_message(odometry[-1].pose.pose)
    found["pose"] = [*pose.translation, *pose.quat_xyzw]
    found["stamps"] = sorted({stamp_ns(message) for message in odometry})
    found["tf"] = {t.header.frame_id: stamp_ns(t) for m in transforms for t in m.transforms}
    send(4, metres=1e-3)
    found["unit"] = rig.status(lambda status: status["dropped_depth_unit"] == "1")
save(found)
