"""Joins each star of edges with the image of its centre. Run it beside the node:

python3 edges_with_images.py --ros-args -r camera/image_raw:=/my_camera/image_raw
"""

from contextlib import suppress

import message_filters
import numpy as np
import rclpy
from mvloma_msgs.msg import Edge, StarEdges
from rclpy.executors import ExternalShutdownException
from sensor_msgs.msg import Image


def on_keyframe(star: StarEdges, image: Image) -> None:
    print(f"keyframe {star.center.id}: a {image.width}x{image.height} {image.encoding} image")
    for edge in star.edges:
        if edge.status != Edge.OK:
            continue
        pixels = np.reshape(edge.center_pixels, (-1, 2))[np.array(edge.inliers, bool)]
        t = edge.neighbor_from_center.translation
        print(f"  {len(pixels)} inliers with {edge.neighbor_id}, t = {t.x:.2f} {t.y:.2f} {t.z:.2f}")


def main() -> None:
    rclpy.init()
    node = rclpy.create_node("edges_with_images")
    stars = message_filters.Subscriber(node, StarEdges, "mvloma/edges")
    # For a best-effort camera, add qos_profile=rclpy.qos.qos_profile_sensor_data.
    images = message_filters.Subscriber(node, Image, "camera/image_raw")
    # A star has its image's very stamp but comes later, so the queue must span that delay.
    message_filters.TimeSynchronizer([stars, images], queue_size=90).registerCallback(on_keyframe)
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)


if __name__ == "__main__":
    main()
