"""Drives all three nodes: a tour with a blackout, and then, in new processes, the saved map.

Usage: FOLDER OUTPUT
"""

import signal
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from mvloma_msgs.msg import Loop
from rclpy.qos import DurabilityPolicy, QoSProfile
from rig import FAST, Rig, read_frames, save
from tf2_msgs.msg import TFMessage

from mvloma_ros.core.pose import BODY_FROM_OPTICAL, Pose
from mvloma_ros.io.images.decoding import stamp_ns
from mvloma_ros.io.messages.basics import header_message, pose_of_transform
from mvloma_ros.io.messages.edges import edge_record
from mvloma_ros.ros.convert import make_message, pose_of_message, tf_message
from mvloma_ros.ros.player import running_node

MAP_FILE = "mvloma_msgs/srv/MapFile"
BASE_FROM_CAMERA = Pose(BODY_FROM_OPTICAL.rotation, np.array([0.2, 0, 0.5]))
TOPICS = {
    "odometry": "nav_msgs/msg/Odometry",
    "tracking": "mvloma_msgs/msg/Tracking",
    "path": "nav_msgs/msg/Path",
    "points": "sensor_msgs/msg/PointCloud2",
    "corrected_path": "nav_msgs/msg/Path",
    "pose": "geometry_msgs/msg/PoseStamped",
    "loops": "mvloma_msgs/msg/Loop",
    "local_map": "mvloma_msgs/msg/LocalMap",
    "graph": "visualization_msgs/msg/MarkerArray",
}
saved, found, shown = Path(sys.argv[2]).with_name("site.map"), {}, {}


def numbers(pose):
    return [*pose.translation, *pose.quat_xyzw]


def placed(stamped):
    """The number of the frame, and its pose."""
    return shown[stamp_ns(stamped)], numbers(pose_of_message(stamped.pose))


def connect(player):
    rig = Rig(player)
    rig.status(lambda status: status["message"] != "not active")
    rig.until(lambda: rig.images.get_subscription_count() == 2)
    rig.let_the_nodes_meet()
    return rig, {name: rig.hear(f"mvloma/{name}", kind) for name, kind in TOPICS.items()}


def show(frames, numbers):
    for number in numbers:
        (rig.star if shown else rig.start)(frames[number])
        shown[rig.stamp_ns] = number
        rig.until(lambda: heard["local_map"] and stamp_ns(heard["local_map"][-1]) == rig.stamp_ns)
        rig.pause(0.05)


def corrected():
    path = heard["corrected_path"]
    rig.until(
        lambda: (
            path
            and stamp_ns(path[-1]) == rig.stamp_ns
            and not path[-1].header.frame_id.count("detached")
        )
    )
    return {"frame": path[-1].header.frame_id, "poses": [placed(pose) for pose in path[-1].poses]}


# As for a script's background job. The nodes must end on SIGINT all the same.
signal.signal(signal.SIGINT, signal.SIG_IGN)
with running_node([*FAST, "window:=3", "depth:=true", "publish_tf:=true"], slam=True) as player:
    static = player.create_publisher(
        TFMessage, "/tf_static", QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    )
    static.publish(
        tf_message(header_message(make_message, 0, "base_link"), "camera", BASE_FROM_CAMERA)
    )
    rig, heard = connect(player)
    transforms = rig.hear("/tf", "tf2_msgs/msg/TFMessage")
    arrivals = []
    for kind, topic in (Loop, "mvloma/loops"), (TFMessage, "/tf"):
        player.create_subscription(kind, topic, lambda m: arrivals.append((time.time(), m)), 100)
    found["nothing_to_save"] = rig.call("mvloma/save_map", MAP_FILE, path=str(saved)).message
    frames = read_frames(sys.argv[1], depth=True)
    show(frames, range(16))
    found["before"] = corrected()
    found["odometry"] = [
        {
            "frames": (m.header.frame_id, m.child_frame_id),
            "pose": (shown[stamp_ns(m)], numbers(pose_of_message(m.pose.pose))),
            "covariance": m.pose.covariance.tolist(),
            "velocity": [getattr(m.twist.twist.linear, axis) for axis in "xyz"],
        }
        for m in {stamp_ns(m): m for m in heard["odometry"]}.values()
    ]
    found["landmarks"] = np.reshape(heard["local_map"][-1].positions, (-1, 3)).tolist()
    found["path"] = [placed(pose) for pose in heard["path"][-1].poses]
    found["points"] = np.frombuffer(heard["points"][-1].data, "<f4").reshape(-1, 3)[-200:].tolist()

    for _ in range(20):  # two seconds, in which the camera is carried back
        rig.send(replace(frames[0], image=0 * frames[0].image))
        rig.pause(0.1)
    show(frames, range(1, 5))
    found["after"] = corrected()
    found["states"] = [m.state for m in heard["tracking"] if stamp_ns(m) not in shown]
    found["loops"] = [edge_record(m.edge).model_dump(mode="json") for m in heard["loops"]]
    found["shown"] = {str(stamp): number for stamp, number in shown.items()}
    rig.pause(1.2)
    latest = {
        (t.header.frame_id, t.child_frame_id): t.transform for m in transforms for t in m.transforms
    }
    found["tf"] = numbers(
        pose_of_transform(latest["map", "odom"]) @ pose_of_transform(latest["odom", "base_link"])
    )
    looped = next(at for at, m in arrivals if isinstance(m, Loop))
    corrections = [
        (at, pose_of_transform(m.transforms[0].transform))
        for at, m in arrivals
        if isinstance(m, TFMessage) and m.transforms[0].child_frame_id == "odom"
    ]
    final = pose_of_transform(latest["map", "odom"])
    found["tf_delay"] = max(at for at, pose in corrections if pose.distance_to(final) > 1) - looped
    found["diagnostics"] = rig.status(node="loop_closure")
    found["markers"] = {marker.ns: len(marker.points) for marker in heard["graph"][-1].markers}
    found["saved"] = rig.call("mvloma/save_map", MAP_FILE, path=str(saved)).message
    found["published"] = [
        name for name, _ in player.get_topic_names_and_types() if player.count_publishers(name)
    ]
found["exit_code"], shown = player.matcher.returncode, {}

with running_node([*FAST, "window:=4"], slam=True) as player:
    rig, heard = connect(player)
    frames = read_frames(sys.argv[1])
    show(frames, range(9, 12))
    rig.until(lambda: heard["odometry"] and heard["pose"])
    found["monocular"] = {
        "frames": [
            heard["odometry"][-1].header.frame_id,
            heard["odometry"][-1].child_frame_id,
            heard["pose"][-1].header.frame_id,
        ],
        "metric": heard["tracking"][-1].metric,
        "tf": player.count_publishers("/tf"),
    }
    found["missing"] = rig.call("mvloma/load_map", MAP_FILE, path=f"{saved}x").message
    found["loaded"] = rig.call("mvloma/load_map", MAP_FILE, path=str(saved)).message
    for number in 12, 13, 14:
        show(frames, [number])
        corrected()
    found["other_runs"] = len(rig.stars[-1].other_runs)
    found["relocalised"] = corrected()
save(found)
