"""All three nodes over DDS, with tum_fr1_desk played at its own speed; then their services."""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from mvloma_msgs.msg import Snapshot
from mvloma_msgs.srv import MapFile, MatchStar
from nav_msgs.msg import Odometry
from nav_msgs.msg import Path as PathMessage

from benchmarks.sequences import RealSequence
from mvloma_ros.evaluation.trajectories import aligned
from mvloma_ros.io.images.decoding import stamp_ns
from mvloma_ros.io.recordings.trajectory import read_trajectory
from mvloma_ros.ros.convert import camera_messages, pose_of_message
from mvloma_ros.ros.player import Player, running_node


def milliseconds(player: Player, client: Any, **fields: Any) -> float:
    player.spin_until(client.service_is_ready, 10)
    start, reply = time.monotonic(), client.call_async(client.srv_type.Request(**fields))
    assert player.spin_until(reply.done, 60) and reply.result().success
    return 1e3 * (time.monotonic() - start)


def measure(model: str, folder: Path) -> None:
    frames = [entry.load() for entry in RealSequence(folder).entries]
    sent, delays, paths, snapshots = {}, [], [], []
    with running_node([f"model:={model}"], slam=True) as player, TemporaryDirectory() as scratch:
        for kind, topic, heard in (
            (Odometry, "odometry", lambda m: delays.append(time.monotonic() - sent[stamp_ns(m)])),
            (PathMessage, "corrected_path", paths.append),
            (Snapshot, "keyframes", snapshots.append),
        ):
            player.create_subscription(kind, f"mvloma/{topic}", heard, 10)
        player.spin_until(lambda: player.is_connected(listeners=2), 900)
        start = time.monotonic() + 1 - frames[0].stamp_ns / 1e9
        for frame in frames:
            image, info = camera_messages(frame)
            list(player.stars_until(start + frame.stamp_ns / 1e9))
            sent[frame.stamp_ns] = time.monotonic()
            player.infos.publish(info)
            player.images.publish(image)
        player.spin_until(lambda: False, 3)
        before = paths[-1]
        match = player.create_client(MatchStar, "mvloma/match_star")
        small, large = (
            milliseconds(
                player, match, center=snapshots[first], neighbors=(2 * snapshots)[first + 1 : end]
            )
            for first, end in ((0, 4), (4, 36))
        )
        save = milliseconds(
            player, player.create_client(MapFile, "mvloma/save_map"), path=f"{scratch}/map"
        )
        player.spin_until(lambda: False, 2)
    truth = read_trajectory(folder)
    live, saved = (
        aligned([(stamp_ns(p), pose_of_message(p.pose)) for p in path.poses], truth, False).ate
        for path in (before, paths[-1])
    )
    p50, p99 = 1e3 * np.quantile(delays, [0.5, 0.99])
    print(
        f"Live, `{model}`: {len(before.poses)} of {len(snapshots)} keyframes in one path, ATE "
        f"{live:.4f} m, and {saved:.4f} m once saved; image to odometry {p50:.0f} "
        f"ms, p99 {p99:.0f}; match_star {small:.0f} ms for 4 old views and {large:.0f} for 32; "
        f"save_map {save:.0f} ms"
    )


if __name__ == "__main__":
    measure(sys.argv[1], Path(sys.argv[2]))
