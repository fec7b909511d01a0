import re
import struct
import zlib
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import compressed_message, drop_of, image_message

from mvloma_ros.core.errors import FrameError
from mvloma_ros.io.images.compression import SUFFIXES
from mvloma_ros.io.images.decoding import decode_depth, decode_image, read_depth, read_image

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


def encoded(suffix, pixels, *options):
    return cv2.imencode(suffix, pixels, options)[1].tobytes()


@pytest.mark.parametrize(
    ("data", "name"),
    [
        (encoded(".png", RGB[..., ::-1]), "png"),
        (encoded(".png", GREY), "mono8; png compressed "),
        (encoded(".png", GREY.astype(np.uint16) * 16), "mono16; png compressed "),
        (encoded(".png", mosaic("grbg")), "bayer_grbg8; png compressed "),
        (encoded(".jpg", RGB[..., ::-1]), "rgb8; jpeg compressed bgr8"),
        (encoded(".jpg", GREY), "jpg"),
        (encoded(".jpg", GREY, cv2.IMWRITE_JPEG_PROGRESSIVE, 1), "progressive"),
        (encoded(".jpg", GREY, cv2.IMWRITE_JPEG_RST_INTERVAL, 2), "restart markers"),
        (encoded(".jpg", GREY) + bytes(5000), "padded"),
        (encoded(".jpg", GREY) + encoded(".jpg", RGB)[200:], "in a used buffer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_compressed_images(data, name):
    decoded = decode_image(compressed_message(data, name))
    assert np.abs(decoded.astype(int) - GREY)[1:-1, 1:-1].max() <= 3


@pytest.mark.parametrize("encoding", ["nv12", "nv21"])
@pytest.mark.parametrize(
    ("height", "step", "padding"), [(48, 64, 0), (48, 70, 6), (72, 64, 0), (72, 70, 6), (48, 96, 0)]
)
def test_planar_yuv_however_its_size_is_stated(encoding, height, step, padding):
    luma, chroma = np.split(cv2.cvtColor(RGB, cv2.COLOR_RGB2YUV_I420), [48])
    planes = chroma.reshape(2, 24, 32)[:: 1 if encoding == "nv12" else -1]
    message = image_message(np.r_[luma, np.dstack(planes).reshape(24, 64)], encoding, 0, padding)
    message.height, message.step = height, step
    np.testing.assert_array_equal(decode_image(message), luma)
    assert np.abs(decode_image(message, colour=True).astype(int) - RGB).mean() < 3
    message.data = message.data[:-step]
    assert drop_of(decode_image, message).startswith("damaged")


def test_depth_is_in_metres_with_zero_in_holes():
    millimetres = np.array([[1500, 4000, 0, 0, 0]], np.uint16)
    metres = np.array([[1.5, 4, 0, np.nan, np.inf]], np.float32)
    a, b = 100 * 101, 1 - 100 * 101 / 10  # as compressed_depth_image_transport does by default
    inverse = np.array([[a / 1.5 + b, a / 4 + b, 0, 0, 0]]).astype(np.uint16)
    quantised = struct.pack("<iff", 0, a, b) + encoded(".png", inverse)
    for message in (
        image_message(millimetres, "16UC1", padding=3),
        image_message(metres, "32FC1", big_endian=True),
        compressed_message(encoded(".png", millimetres), "16UC1; png compressed "),
        compressed_message(bytes(12) + encoded(".png", millimetres), "16UC1; compressedDepth"),
        compressed_message(quantised, "32FC1; compressedDepth png"),
    ):
        depth = decode_depth(message)
        assert depth.dtype == np.float32
        np.testing.assert_allclose(depth, [[1.5, 4, 0, 0, 0]], rtol=5e-4)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (compressed_message(bytes(40), "16UC1; compressedDepth rvl"), "RVL depth is not supported"),
        (compressed_message(bytes(5), "32FC1; compressedDepth"), "not a whole"),
        (compressed_message(encoded(".jpg", GREY)), "neither 16UC1 nor 32FC1"),
        (image_message(RGB, "rgb8"), "'rgb8' is not supported"),
    ],
)
def test_unusable_depth_names_its_cause(message, cause):
    assert re.match(f"damaged: .*{cause}", drop_of(decode_depth, message))


def test_damaged_images_name_their_cause(capfd):
    short, png = image_message(GREY, "mono8"), encoded(".png", GREY)
    for message, cause in [
        (replace(short, data=short.data[:-1]), "does not fit its 3071 bytes"),
        (replace(short, height=0), "64x0"),
        (image_message(GREY, "rgb8"), "does not fit"),
        (image_message(GREY, "h264"), "'h264' is not supported"),
        (compressed_message(b""), "not a whole JPEG"),
        (compressed_message(png[:-30]), "not a whole JPEG or PNG"),
    ]:
        assert re.match(f"damaged: .*{cause}", drop_of(decode_image, message))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("ending", [b"", bytes(9000), b"\xff\xd9"], ids=["bare", "zeros", "marker"])
@given(kept=st.floats(0, 0.95))
def test_a_jpeg_cut_short_is_never_filled_in(ending, kept):
    whole = encoded(".jpg", RGB)
    cut = compressed_message(whole[: int(kept * len(whole))] + ending)
    assert drop_of(decode_image, cut).startswith("damaged")


def claiming(suffix, side):
    """A small file whose header says that it is large."""
    data = bytearray(encoded(suffix, GREY))
    if suffix == ".png":
        struct.pack_into(">II", data, 16, side, side)
        struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    else:
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, side, side)
    return bytes(data)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("side", [8193, 10_000, 60_000])
@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_a_size_past_the_limit_is_refused_from_the_header(tmp_path, suffix, side):
    data, file = claiming(suffix, side), tmp_path / f"large{suffix}"
    file.write_bytes(data)
    raw = replace(image_message(GREY, "mono16"), width=side, height=side, step=2 * side)
    for call in (
        (decode_image, compressed_message(data)),
        (decode_depth, compressed_message(bytes(12) + data, "16UC1; compressedDepth")),
        (decode_image, raw),
        (decode_depth, raw),
        (read_image, file),
        (read_depth, file, 1000),
    ):
        assert re.match("too_large: .*67 megapixels", drop_of(*call))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_kind_of_file_gives_the_same_picture(tmp_path, suffix):
    cv2.imwrite(str(tmp_path / f"a{suffix}"), GREY if suffix == ".pgm" else RGB[..., ::-1])
    assert np.abs(read_image(tmp_path / f"a{suffix}").astype(int) - GREY).max() <= 3


@settings(max_examples=200)
@given(
    size=st.tuples(st.integers(1, 40), st.integers(1, 40)),
    order=st.sampled_from(["rgb", "bgr", "rgba", "bgra", "mono"]),
    bits=st.sampled_from([8, 16]),
    padding=st.integers(0, 9),
    big_endian=st.booleans(),
)
def test_any_size_and_layout_comes_back_exactly(size, order, bits, padding, big_endian):
    rgba = np.random.default_rng(size).integers(0, 256, (*size, 4), np.uint8)
    rgba[0, 0] = 255
    stored = rgba[..., 0] if order == "mono" else rgba[..., ["rgba".index(c) for c in order]]
    stored = stored if bits == 8 else stored.astype(np.uint16) * 257 & 0xFFF0
    decoded = decode_image(image_message(stored, f"{order}{bits}", 0, padding, big_endian), True)
    np.testing.assert_array_equal(decoded, rgba[..., 0] if order == "mono" else rgba[..., :3])


@st.composite
def raw_messages(draw):
    names = [name for name, _ in ENCODED] + ["nv12", "nv21", "32FC1", "bayer_rggb16", "", "a\nb"]
    height, width = draw(st.tuples(*[st.sampled_from([*range(7), 2**32 - 1])] * 2))
    step = draw(st.sampled_from([0, 1, 1.5, 2, 3, 4, 8]).map(lambda share: int(share * width)))
    size = min(int(height * step * draw(st.sampled_from([0.5, 1, 1, 1.5]))), 600)
    message = image_message(GREY, draw(st.sampled_from(names)), big_endian=draw(st.booleans()))
    data = np.frombuffer(draw(st.binary(min_size=size, max_size=size)), np.uint8)
    return replace(message, height=height, width=width, step=step, data=data)


@st.composite
def compressed_messages(draw):
    sources = [(suffix, RGB[:9, :9]) for suffix in (".jpg", ".png", ".bmp", ".tif", ".ppm")]
    sources += [(".png", GREY[:2, :1].astype(np.uint16)), (".tif", np.ones((3, 3), np.float32))]
    data = bytearray(encoded(*draw(st.sampled_from(sources))))
    for _ in range(draw(st.integers(0, 2))):
        start = draw(st.integers(0, len(data)))
        data[start : start + draw(st.integers(0, 4))] = draw(st.binary(max_size=4))
    name = draw(st.sampled_from(["jpeg", "", "bayer_rggb8; png", "32FC1; compressedDepth"]))
    prefix = draw(st.binary(min_size=12, max_size=12)) if "Depth" in name else b""
    return compressed_message(prefix + data, name)


@pytest.mark.filterwarnings("error")
@settings(max_examples=600)
@given(raw_messages() | compressed_messages() | st.binary().map(compressed_message))
def test_any_message_gives_a_picture_or_a_frame_error(message):
    for decode, kind in (decode_image, np.uint8), (decode_depth, np.float32):
        try:
            pixels = decode(message)
        except FrameError as error:
            assert len(str(error).splitlines()) == 1
            continue
        assert (pixels.dtype, pixels.ndim) == (kind, 2)
        assert pixels.size and 0 <= pixels.min() <= pixels.max() < np.inf
        if decode is decode_image:
            assert decode(message, colour=True).shape[:2] == pixels.shape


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


@pytest.mark.parametrize("name", ["bayer_rggb8; jpeg compressed mono8", "bayer_gbrg16; png mono16"])
def test_a_mosaic_that_the_publisher_made_grey_is_not_demosaiced_again(name):
    sharp = np.random.default_rng(0).integers(0, 256, (48, 64), np.uint8)
    message = compressed_message(encoded(".png", sharp), name)
    np.testing.assert_array_equal(decode_image(message), sharp)
