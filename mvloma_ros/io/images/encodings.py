"""The bytes of an Image message -> samples."""

import re
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mvloma_ros.core.errors import Drop, FrameError
from mvloma_ros.core.frame import check_size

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
    **dict.fromkeys(("yuv422", "uyvy"), ("u1", 2, "YUV2{}_UYVY")),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), ("u1", 2, "YUV2{}_YUY2")),
    "nv12": ("u1", 1, "YUV2{}_NV12"),
    "nv21": ("u1", 1, "YUV2{}_NV21"),
    "8uc1": ("u1", *_LAYOUTS["mono"]),
    "8uc3": ("u1", *_LAYOUTS["bgr"]),
    "8uc4": ("u1", *_LAYOUTS["bgra"]),
    "16uc1": ("u2", *_LAYOUTS["mono"]),
}
_DEPTH_ENCODINGS = {"16uc1": "u2", "mono16": "u2", "32fc1": "f4"}


def picture_samples(message: Any, colour: bool) -> NDArray[Any]:
    """Grey [H, W] or BGR [H, W, 3]. Without `colour` it may be either."""
    encoding = message.encoding.lower()
    if encoding not in _ENCODINGS:
        raise FrameError(
            Drop.DAMAGED,
            f"image encoding {message.encoding!r} is not supported; use mono8, rgb8, bgr8, "
            "a Bayer or a YUV encoding",
        )
    sample, channels, conversion = _ENCODINGS[encoding]
    samples = _samples(message, sample, channels, planar=encoding.startswith("nv"))
    if conversion.startswith("YUV") and message.width % 2:
        raise FrameError(Drop.DAMAGED, f"{encoding} needs an even width, not {message.width}")
    return _converted(samples, conversion, colour)


def depth_samples(message: Any) -> NDArray[Any]:
    """[H, W] of uint16 or float32."""
    if message.encoding.lower() not in _DEPTH_ENCODINGS:
        raise FrameError(
            Drop.DAMAGED,
            f"depth encoding {message.encoding!r} is not supported; use 16UC1 or 32FC1",
        )
    return _samples(message, _DEPTH_ENCODINGS[message.encoding.lower()], 1)


def demosaiced(samples: NDArray[Any], description: str, colour: bool) -> NDArray[Any]:
    """`description` is a CompressedImage's format, such as `bayer_rggb8; jpeg compressed mono8`.

    A last word there is what the picture was converted to first. Without one, a mosaic stays one.
    """
    encoding, _, steps = description.lower().partition(";")
    converted = re.search(r"mono|bgr|rgb", re.sub(r"bayer_\w+", "", steps))
    if converted or samples.ndim != 2 or not encoding.startswith("bayer_"):
        return samples
    return _converted(samples, _ENCODINGS.get(encoding, _ENCODINGS["mono8"])[2], colour)


def _converted(samples: NDArray[Any], conversion: str, colour: bool) -> NDArray[Any]:
    if not conversion:
        return samples
    code = getattr(cv2, "COLOR_" + conversion.format("BGR" if colour else "GRAY"))
    return cv2.cvtColor(samples, code)


def _samples(message: Any, sample: str, channels: int, planar: bool = False) -> NDArray[Any]:
    """[rows, W] or [rows, W, channels], in native byte order, without the padding of rows."""
    dtype = np.dtype((">" if message.is_bigendian else "<") + sample)
    height, width, step = int(message.height), int(message.width), int(message.step)
    check_size(width, height, f"the {message.encoding} image")
    size, pixel = len(message.data), channels * dtype.itemsize
    rows, stride = _planar_rows(height, width, step, size) if planar else (height, step)
    if not (rows and 0 < width * pixel <= stride and rows * stride <= size):
        raise FrameError(
            Drop.DAMAGED,
            f"a {width}x{height} {message.encoding} image with step {step} does not fit its "
            f"{size} bytes of data",
        )
    strides = stride, pixel, dtype.itemsize
    samples = np.ndarray((rows, width, channels), dtype, message.data, strides=strides)
    samples = samples[..., 0] if channels == 1 else samples
    return np.ascontiguousarray(samples, dtype.newbyteorder("="))


def _planar_rows(height: int, width: int, step: int, size: int) -> tuple[int, int]:
    """The rows of luma and chroma together, or 0 if they cannot be whole, and their stride.

    Chroma adds half as many rows. Drivers count those in the step, in the height, or in neither.
    """
    if size == height * step and 2 * step != 3 * width:
        return (0 if height % 3 else height), step
    return (0 if height % 2 else height * 3 // 2), width if size == height * step else step
