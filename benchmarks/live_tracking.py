"""All three nodes over DDS: a rendered robot parks and drives a lap, with VGA depth at 30 Hz."""

import sys
import time

import numpy as np
from nav_msgs.msg import Odometry

from benchmarks.room import Drive, eased, lap, room
from mvloma_ros.evaluation.trajectories import aligned
from mvloma_ros.io.images.decoding import stamp_ns
from mvloma_ros.ros.convert import camera_messages, depth_message, pose_of_message
from mvloma_ros.ros.player import running_node


def measure(model: str) -> None:
    drive = Drive(lap(np.r_[np.zeros(60), 1.1 * eased(720), np.full(30, 1.1)]))
    messages = [(*camera_messages(frame), depth_message(frame)) for frame in drive.frames(room(3))]
    sent, delays, poses = {}, {}, []

    def hear(message: Odometry) -> None:
        delays[stamp_ns(message)] = time.monotonic() - sent[stamp_ns(message)]
        if message.pose.covariance[0] < 1:
            poses.append((stamp_ns(message), pose_of_message(message.pose.pose)))

    with running_node([f"model:={model}", "depth:=true", "publish_tf:=true"], slam=True) as player:
        player.create_subscription(Odometry, "mvloma/odometry", hear, 100)
        player.spin_until(lambda: player.is_connected(listeners=2), 900)
        start, stars = time.monotonic() + 1, 0
        for number, (image, info, depth) in enumerate(messages):
            stars += len(list(player.stars_until(start + number / drive.rate)))
            sent[stamp_ns(image)] = time.monotonic()
            player.infos.publish(info)
            player.depths.publish(depth)
            player.images.publish(image)
        player.spin_until(lambda: False, 1)
    p50, p99 = 1e3 * np.quantile(list(delays.values()), [0.5, 0.99])
    first = sent[poses[0][0]] + delays[poses[0][0]] - min(sent.values())
    print(
        f"Live, `{model}`: {len(poses)} of {len(sent)} frames have a pose, the first after "
        f"{1e3 * first:.0f} ms; image to odometry {p50:.1f} ms, p99 {p99:.1f}; {stars} stars; "
        f"ATE {aligned(poses, drive.truth(), True).ate:.4f} m"
    )


if __name__ == "__main__":
    measure(sys.argv[1])
