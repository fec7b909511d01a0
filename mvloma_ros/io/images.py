"""One decoder for live messages, bag messages and files. It gives grey unless asked for RGB."""

from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mvloma_ros.errors import Drop, FrameError
from mvloma_ros.frame import Depth, Frame
from mvloma_ros.geometry.camera import Camera

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
INFO_TYPES = ("sensor_msgs/msg/CameraInfo",)

# ROS and OpenCV name a Bayer pattern from different corners.
_BAYER = {"rggb": "BG", "bggr": "RG", "gbrg": "GR", "grbg": "GB"}
_LAYOUTS = {
    "mono": (1, ""),
    "rgb": (3, "RGB2{}"),
    "bgr": (3, ""),
    "rgba": (4, "RGBA2{}"),
    "bgra": (4, "BGRA2{}"),
    **{f"bayer_{order}": (1, f"Bayer{corner}2{{}}") for order, corner in _BAYER.items()},
}
# Encoding -> sample type, channels, and the name of OpenCV's conversion to GRAY or BGR.
_ENCODINGS = {
    **{f"{name}8": ("u1", *layout) for name, layout in _LAYOUTS.items()},
    **{f"{name}16": ("u2", *layout) for name, layout in _LAYOUTS.items()},
    **dict.fromkeys(("8uc1", "nv12", "nv21"), ("u1", 1, "")),
    **dict.fromkeys(("yuv422", "uyvy"), ("u1", 2, "YUV2{}_UYVY")),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), ("u1", 2, "YUV2{}_YUY2")),
    "8uc3": ("u1", *_LAYOUTS["bgr"]),
    "8uc4": ("u1", *_LAYOUTS["bgra"]),
    "16uc1": ("u2", 1, ""),
}
_DEPTH_ENCODINGS = {"16uc1": ("u2", 1e-3), "mono16": ("u2", 1e-3), "32fc1": ("f4", 1.0)}
_FLAGS = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR | cv2.IMREAD_IGNORE_ORIENTATION


def stamp_ns(message: Any) -> int:
    stamp = message.header.stamp
    return int(stamp.sec) * 10**9 + int(stamp.nanosec)


def frame_from_messages(image: Any, camera: Camera, depth: Any = None) -> Frame:
    return Frame(
        stamp_ns(image),
        decode_image(image),
        camera,
        frame_id=image.header.frame_id,
        depth=None if depth is None else decode_depth(depth),
        colour=partial(decode_image, image, colour=True),
    )


def frame_from_file(
    stamp_ns: int, path: Path, camera: Camera, name: str, depth: Depth | None = None
) -> Frame:
    colour = partial(read_image, path, colour=True)
    return Frame(stamp_ns, read_image(path), camera, name, depth=depth, colour=colour)


def decode_image(message: Any, colour: bool = False) -> NDArray[np.uint8]:
    """From an Image or a CompressedImage, of rclpy or rosbags."""
    if hasattr(message, "format"):
        return _finished(_decompress(message.data, f"the '{message.format}' image"), colour)
    if message.encoding.lower() not in _ENCODINGS:
        raise FrameError(
            Drop.DAMAGED,
            f"image encoding '{message.encoding}' is not supported; use mono8, rgb8, bgr8, "
            "a Bayer or a YUV encoding",
        )
    sample, channels, conversion = _ENCODINGS[message.encoding.lower()]
    pixels = _pixels(message, sample, channels)
    if conversion:
        code = getattr(cv2, "COLOR_" + conversion.format("BGR" if colour else "GRAY"))
        pixels = cv2.cvtColor(pixels, code)
    return _finished(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels, colour)


def decode_depth(message: Any) -> Depth:
    """Metres, from an Image in millimetres (16UC1) or in metres (32FC1)."""
    encoding = getattr(message, "encoding", "compressed")
    if encoding.lower() not in _DEPTH_ENCODINGS:
        raise FrameError(
            Drop.DAMAGED, f"depth encoding '{encoding}' is not supported; use 16UC1 or 32FC1"
        )
    sample, metres = _DEPTH_ENCODINGS[encoding.lower()]
    return np.multiply(_pixels(message, sample, 1)[..., 0], metres, dtype=np.float32)


def read_image(path: Path, colour: bool = False) -> NDArray[np.uint8]:
    return _finished(_read(path), colour)


def read_depth(path: Path, units_per_metre: float) -> Depth:
    pixels = _read(path)
    if pixels.ndim != 2 or pixels.dtype != np.uint16:
        raise FrameError(Drop.DAMAGED, f"{path} is not a 16-bit depth image")
    return np.divide(pixels, units_per_metre, dtype=np.float32)


def _read(path: Path) -> NDArray[Any]:
    try:
        return _decompress(path.read_bytes(), str(path))
    except OSError as error:
        raise FrameError(Drop.DAMAGED, f"cannot read {path}: {error.strerror}") from error


def _decompress(data: Any, what: str) -> NDArray[Any]:
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), _FLAGS) if len(data) else None
    if pixels is None:
        raise FrameError(Drop.DAMAGED, f"cannot decode {what}: it is not a whole JPEG or PNG")
    return pixels


def _pixels(message: Any, sample: str, channels: int) -> NDArray[Any]:
    """[H, W, channels] in native byte order, without the padding of rows."""
    dtype = np.dtype((">" if message.is_bigendian else "<") + sample)
    height, width, step = int(message.height), int(message.width), int(message.step)
    pixel = channels * dtype.itemsize
    if not (height and 0 < width * pixel <= step and height * step <= len(message.data)):
        raise FrameError(
            Drop.DAMAGED,
            f"a {width}x{height} {message.encoding} image with step {step} does not fit its "
            f"{len(message.data)} bytes of data",
        )
    strides = step, pixel, dtype.itemsize
    pixels = np.ndarray((height, width, channels), dtype, message.data, strides=strides)
    return np.ascontiguousarray(pixels, dtype.newbyteorder("="))


def _finished(pixels: NDArray[Any], colour: bool) -> NDArray[np.uint8]:
    """From grey or BGR of any depth."""
    if pixels.ndim == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB if colour else cv2.COLOR_BGR2GRAY)
    if pixels.dtype != np.uint8:
        # Sensors often fill only 10 or 12 of the 16 bits.
        bits = max(8, int(pixels.max()).bit_length())
        pixels = cv2.convertScaleAbs(pixels, alpha=255 / (2**bits - 1))
    return np.asarray(pixels, np.uint8)
