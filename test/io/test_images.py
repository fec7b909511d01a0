import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import header, image_message, make

from mvloma_ros.errors import InputError
from mvloma_ros.io.images import decode_depth, decode_image

# Smooth, with three very different channels, so that a swapped pair shows.
RGB = cv2.resize(
    np.array([[[250, 90, 0], [0, 130, 240]], [[200, 255, 30], [60, 10, 255]]], np.uint8), (64, 48)
)
GREY = cv2.cvtColor(RGB, cv2.COLOR_RGB2GRAY)
FLAT = np.full_like(GREY, 128)


def mosaic(order):
    pixels = np.empty_like(GREY)
    for (y, x), colour in zip(np.ndindex(2, 2), order, strict=True):
        pixels[y::2, x::2] = RGB[y::2, x::2, "rgb".index(colour)]
    return pixels


ENCODED = [
    ("mono8", GREY),
    ("8UC1", GREY),
    *(("mono16", (GREY / 255 * (2**bits - 1)).astype(np.uint16)) for bits in (10, 12, 16)),
    ("rgb8", RGB),
    ("bgr8", RGB[..., ::-1]),
    ("8UC3", RGB[..., ::-1]),
    ("rgb16", RGB.astype(np.uint16) * 257),
    ("rgba8", np.dstack([RGB, FLAT])),
    ("bgra8", np.dstack([RGB[..., ::-1], FLAT])),
    *((name, np.dstack([FLAT, GREY])) for name in ("yuv422", "uyvy")),
    *((name, np.dstack([GREY, FLAT])) for name in ("yuv422_yuy2", "yuyv")),
    *((f"bayer_{order}8", mosaic(order)) for order in ("rggb", "bggr", "gbrg", "grbg")),
]


@pytest.mark.parametrize(("encoding", "pixels"), ENCODED, ids=[name for name, _ in ENCODED])
@given(padding=st.integers(0, 9), big_endian=st.booleans())
def test_every_encoding_gives_the_same_picture(encoding, pixels, padding, big_endian):
    decoded = decode_image(image_message(pixels, encoding, 0, padding, big_endian))
    assert np.abs(decoded.astype(int) - GREY)[1:-1, 1:-1].max() <= 2


def compressed(data, name="jpeg"):
    return make("sensor_msgs/msg/CompressedImage", header=header(0), format=name, data=data)


@pytest.mark.parametrize(
    ("suffix", "name"), [(".png", "png"), (".jpg", "rgb8; jpeg compressed bgr8")]
)
def test_compressed_images(suffix, name):
    decoded = decode_image(compressed(cv2.imencode(suffix, RGB[..., ::-1])[1], name))
    assert np.abs(decoded.astype(int) - GREY).max() <= 3


def test_depth_is_in_metres():
    millimetres = image_message(np.array([[1500, 0]], np.uint16), "16UC1")
    metres = image_message(np.array([[1.5, 0]], np.float32), "32FC1", big_endian=True)
    for message in millimetres, metres:
        np.testing.assert_allclose(decode_depth(message), [[1.5, 0]], rtol=1e-6)


def test_damaged_images_name_their_cause():
    short, jpeg = image_message(GREY, "mono8"), cv2.imencode(".jpg", GREY)[1]
    short.data = short.data[:-1]
    for message, cause in [
        (short, "does not fit its 3071 bytes"),
        (image_message(GREY, "rgb8"), "does not fit"),
        (image_message(GREY, "h264"), "'h264' is not supported"),
        (compressed(jpeg[:100]), "not a whole JPEG"),
        (compressed(jpeg[:0]), "not a whole JPEG"),
    ]:
        with pytest.raises(InputError, match=cause):
            decode_image(message)


def test_agrees_with_cv_bridge():
    bridge = pytest.importorskip("cv_bridge", reason="needs a stock ROS install").CvBridge()
    for encoding, pixels in ("rgb8", RGB), ("bgr8", RGB), ("bayer_rggb8", mosaic("rggb")):
        message = bridge.cv2_to_imgmsg(pixels, encoding)
        np.testing.assert_array_equal(decode_image(message), bridge.imgmsg_to_cv2(message, "mono8"))


COLOURED = [(name, pixels) for name, pixels in ENCODED if name.startswith(("rgb", "bgr", "bayer"))]


@pytest.mark.parametrize(("encoding", "pixels"), COLOURED, ids=[name for name, _ in COLOURED])
def test_colour_comes_as_rgb(encoding, pixels):
    decoded = decode_image(image_message(pixels, encoding), colour=True)
    assert np.abs(decoded.astype(int) - RGB).mean() < 2
