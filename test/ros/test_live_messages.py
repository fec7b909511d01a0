"""What a subscriber gets from rclpy gives the same frame as the same bytes in a bag."""

import cv2
import numpy as np
import pytest
from support import STORE, header, image_message, info_message, make, ros_module

from mvloma_ros.core.camera import Camera
from mvloma_ros.io.recordings.assembly import FrameAssembler

cdr = ros_module("rclpy.serialization")

RNG = np.random.default_rng(0)
CAMERA = Camera(160, 120, 90, 91, 80, 60, "plumb_bob", (-0.2, 0.05, 0, 0, 0))
GREY, DEEP = RNG.integers(0, 256, (48, 64), np.uint8), RNG.integers(0, 4096, (48, 64), np.uint16)


def compressed(name, data):
    return make("sensor_msgs/msg/CompressedImage", header=header(0), format=name, data=data)


PNG = np.r_[np.zeros(12, np.uint8), cv2.imencode(".png", DEEP)[1]]
CAMERAS = [
    (image_message(DEEP, "mono16", padding=3, big_endian=True), image_message(DEEP, "16UC1")),
    (
        image_message(GREY, "bayer_grbg8"),
        image_message(np.where(GREY, GREY, np.nan).astype("f4"), "32FC1"),
    ),
    (
        image_message(np.dstack([GREY, GREY.T.reshape(48, 64)]), "uyvy"),
        compressed("16UC1; compressedDepth png", PNG),
    ),
    (
        compressed("rgb8; jpeg compressed bgr8", cv2.imencode(".jpg", GREY)[1]),
        image_message(DEEP, "mono16"),
    ),
]


def live(message):
    from mvloma_ros.ros.convert import message_type

    kind = message.__msgtype__
    return cdr.deserialize_message(bytes(STORE.serialize_cdr(message, kind)), message_type(kind))


@pytest.mark.parametrize("rectified", [False, True])
@pytest.mark.parametrize(("image", "depth"), CAMERAS)
def test_live_and_recorded_messages_give_the_same_frame(image, depth, rectified):
    frames = []
    for arrive in live, lambda message: message:
        assembler = FrameAssembler(rectified, depth=True)
        assembler.add_info(arrive(info_message(CAMERA, binning=2, roi=(10, 8, 128, 96))))
        assembler.add_image(arrive(image), 0)
        assembler.add_depth(arrive(depth), 0)
        (frame,) = (entry.load() for entry in assembler.ready(flush=True))
        frames.append([frame.image, frame.pixels(in_colour=True), frame.depth, frame.camera])
    np.testing.assert_equal(*frames)
    assert (frame.camera.fx, bool(frame.camera.distortion), frame.depth.any()) == (
        45,
        not rectified,
        True,
    )
