"""A robot with depth parks, drives a lap and goes blind. Then another node localises it.

Usage: OUTPUT
"""

import sys
from pathlib import Path

import numpy as np
from geometry_msgs.msg import PoseWithCovarianceStamped
from rig import save
from robot import Robot, node

from benchmarks.room import eased, lap
from mvloma_ros.io.images.decoding import stamp_ns
from mvloma_ros.ros.player import running_node

parameters = ["model:=mvloma-xs", "window:=5", "depth:=true", "publish_tf:=true"]
saved, found = Path(sys.argv[1]).with_name("site.map"), {}


def park_until_found(name, share):
    """The camera goes on sending, as the tracker asks again if DDS has lost a keyframe."""
    start = robot.stamp_ns

    def is_found():
        return stamp_ns(robot.maps[-1]) >= start and robot.maps[-1].header.frame_id == "map"

    robot.drive(name, lap([share]), mapped=False)
    for _ in range(30):
        if robot.player.spin_until(is_found, 1):
            break
        robot.drive("waiting", lap([share] * 10), mapped=False)
    robot.drive(f"{name}, found", lap([share] * 6))


with running_node(parameters) as player, node("tracker", parameters):
    with node("loop_closure", parameters):
        robot = Robot(player, depth=True)
        loops = robot.hear("mvloma/loops", "mvloma_msgs/msg/Loop")
        robot.drive("parked", lap([0] * 10))
        found["parked keyframes"] = robot.status(node="loop_closure")["keyframes"]
        robot.drive("lap", lap(1.1 * eased(130)))
        robot.until(lambda: loops)
        robot.drive("stopped", lap([1.1] * 8))
        robot.drive("blind", lap([1.1] * 15), blind=True)
        found["blind"] = robot.status(node="tracker")
        robot.drive("on", lap(1.1 + 0.05 * eased(15)))
        robot.call("mvloma/save_map", "mvloma_msgs/srv/MapFile", path=str(saved))
        robot.status(node="tracker")
    robot.drive("alone", lap(1.15 + 0.05 * eased(15)), mapped=False)
    with node("loop_closure", [*parameters, f"load_map:={saved}", "localize:=true"]):
        found["loaded"] = robot.status(lambda s: s["message"] == "localizing", "loop_closure")
        robot.status(node="tracker")
        park_until_found("restarted", 1.2)
        park_until_found("carried", 0.7)
        robot.drive("localised", lap(0.7 + 0.1 * eased(20)))
        hints = player.create_publisher(PoseWithCovarianceStamped, "initialpose", 1)
        robot.until(hints.get_subscription_count)
        hint = PoseWithCovarianceStamped()
        hint.header.frame_id, hint.pose.pose.position.x = "map", 30.0
        hints.publish(hint)
        found["misled"] = robot.status(lambda s: s["frame"] != "map", "loop_closure")
        base = lap([0])[0].inverse() @ lap([0.8])[0]
        position, turn = hint.pose.pose.position, hint.pose.pose.orientation
        position.x, position.y, _ = (base.translation + np.array([0.3, -0.3, 0])).tolist()
        turn.x, turn.y, turn.z, turn.w = base.quat_xyzw.tolist()
        hints.publish(hint)
        found["hinted"] = robot.status(lambda s: s["frame"] == "map", "loop_closure")
        save(found | robot.found())
