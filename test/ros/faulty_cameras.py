"""Publishes sound and faulty cameras, and runs the doctor on them in another process.

Usage: faulty_cameras.py CASES, a JSON object of flags by name. It prints the outputs by name.
"""

import io
import json
import subprocess
import sys
import time
from contextlib import redirect_stdout

import numpy as np
import rclpy
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data

from mvloma_ros.cli.main import main
from mvloma_ros.core.camera import Camera
from mvloma_ros.core.frame import Frame
from mvloma_ros.ros.convert import camera_messages, make_message


def examine(cases):
    outputs = {}
    for name, flags in cases.items():
        with redirect_stdout(io.StringIO()) as output:
            code = main(["doctor", "--live", "--seconds", "1", "--model", "mvloma-xs", *flags])
        outputs[name] = code, output.getvalue()
    print(json.dumps(outputs))


def messages():
    """Each topic's message for this moment."""
    picture = np.random.default_rng(0).integers(0, 200, (6, 8), np.uint8).repeat(8, 0).repeat(8, 1)
    camera, now = Camera(64, 48, 60, 60, 32, 24), time.time_ns()
    image, info = camera_messages(Frame(now, picture, camera))
    old, blank_info = camera_messages(Frame(now - 10**12, picture, camera))
    blank_info.k = np.zeros(9)
    size = {"header": image.header, "width": 64, "height": 48, "step": 128, "encoding": "16UC1"}
    data = np.full((48, 64), 1500, np.uint16).view(np.uint8)
    return {
        "/camera/image_raw": image,
        "/camera/camera_info": info,
        "/camera/depth/image_raw": make_message("sensor_msgs/msg/Image", **size, data=data),
        "/bare/image_raw": image,
        "/played/image_raw": old,
        "/played/camera_info": blank_info,
        "/lossy/image_raw": image,
        "/lossy/camera_info": info,
    }


def publish(cases):
    rclpy.init(args=[])
    node = rclpy.create_node("cameras")
    qos = {
        "/lossy/image_raw": qos_profile_sensor_data,
        "/bare/image_raw": qos_profile_sensor_data,
        "/played/camera_info": QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL),
    }
    publishers = {
        topic: node.create_publisher(type(message), topic, qos.get(topic, 5))
        for topic, message in messages().items()
    }
    publishers["/played/camera_info"].publish(messages()["/played/camera_info"])
    node.create_publisher(publishers["/camera/image_raw"].msg_type, "/silent/image_raw", 5)
    with subprocess.Popen([sys.executable, __file__, cases, "examine"]) as doctor:
        tick = 0
        while doctor.poll() is None:
            tick += 1
            for topic, message in messages().items():
                # Whether DDS itself loses large images depends on the machine, so the loss is made.
                if topic != "/played/camera_info" and (
                    topic != "/lossy/image_raw" or tick % 8 == 0
                ):
                    publishers[topic].publish(message)
            time.sleep(0.04)
    return doctor.returncode


sys.exit(examine(json.loads(sys.argv[1])) if sys.argv[2:] else publish(sys.argv[1]))
