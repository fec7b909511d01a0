"""Publishes a sequence folder to the real node, in another process, and saves the edges it hears.

Usage: play_folder.py FOLDER FIRST:LAST RATE MANNER OUTPUT [name:=value ...]
"""

import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data

from mvloma_ros.io.messages.edges import edge_record
from mvloma_ros.io.recordings.dataset import DatasetRecording
from mvloma_ros.io.recordings.layouts.tum import Tum
from mvloma_ros.ros import player as player_module
from mvloma_ros.ros.convert import camera_messages, make_message

folder, span, rate, manner, output, *parameters = sys.argv[1:]
entries = list(DatasetRecording(Tum(Path(folder)), None, manner == "depth"))
frames = [entry.load() for entry in entries[slice(*map(int, span.split(":")))]]
qos = {
    "best_effort": qos_profile_sensor_data,
    "latched": QoSProfile(depth=5, durability=DurabilityPolicy.TRANSIENT_LOCAL),
}
if manner == "best_effort":
    # Default Fast DDS loses most best-effort images of VGA size, whoever subscribes.
    c = frames[0].camera
    half = replace(c, width=320, height=240, fx=c.fx / 2, fy=c.fy / 2, cx=159.5, cy=119.5)
    frames = [replace(f, image=cv2.resize(f.image, (320, 240)), camera=half) for f in frames]


def messages(frame):
    image, info = camera_messages(frame)
    if manner == "faulty" and frame is frames[0]:
        info.k = np.zeros(9)
    if manner == "faulty" and frame is frames[2]:
        image.data = image.data[:100]
    if manner == "faulty" and frame is frames[3]:
        player.spin_until(lambda: False, 4)  # or a slow machine passes over the damaged one
    if manner == "depth":
        fields = {"encoding": "32FC1", "step": 4 * image.width, "data": frame.depth.view(np.uint8)}
        size = {"header": image.header, "width": image.width, "height": image.height}
        depths.publish(make_message("sensor_msgs/msg/Image", **size, **fields))
    return image, info


player_module.camera_messages = messages
with player_module.running_node(parameters, qos=qos.get(manner)) as player:
    depths = player.create_publisher(player.images.msg_type, "/camera/depth/image_raw", 5)
    if manner == "latched":  # once, before the node is up
        player.infos.publish(camera_messages(frames[0])[1])
        player.infos.publish = lambda info: None
    stars = list(player.play(frames, float(rate)))
for star in stars:
    keypoints = np.reshape(star.center.keypoints, (-1, 2))
    for edge in star.edges:
        assert np.array_equal(keypoints[edge.center_indices].ravel(), edge.center_pixels)
        assert (edge.status == edge.OK) == (edge_record(edge).status == "ok")
        assert (edge.scale == edge.SCALE_METRIC) == (edge_record(edge).scale == "metric")
lines = (edge_record(edge).model_dump_json() + "\n" for star in stars for edge in star.edges)
Path(output).write_text("".join(lines))
