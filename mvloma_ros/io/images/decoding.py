"""One decoder for live messages, bag messages and files. It gives grey unless asked for RGB."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvloma_ros.core.errors import Drop, FrameError
from mvloma_ros.core.frame import Depth
from mvloma_ros.io.images.compression import decompress
from mvloma_ros.io.images.encodings import demosaiced, depth_samples, picture_samples
from mvloma_ros.io.images.tone import to_picture
from mvloma_ros.io.messages.basics import nanoseconds

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
INFO_TYPES = ("sensor_msgs/msg/CameraInfo",)

# compressedDepth starts with a format code, and A and B of metres = A / (sample - B).
_DEPTH_HEADER_BYTES = 12


def is_ours(topic: str) -> bool:
    """The matcher publishes a picture and a calibration too, and they are no camera's."""
    return topic.endswith(("mvloma/star_picture", "mvloma/camera_info"))


def stamp_ns(message: Any) -> int:
    return nanoseconds(message.header.stamp)


def decode_image(message: Any, colour: bool = False) -> NDArray[np.uint8]:
    return to_picture(message_samples(message, colour), colour)


def message_samples(message: Any, colour: bool) -> NDArray[Any]:
    """Grey or BGR of 8 or 16 bits, from an Image or a CompressedImage of rclpy or rosbags."""
    if not hasattr(message, "format"):
        return picture_samples(message, colour)
    what = f"the {message.format!r} image"
    samples = _whole_numbers(decompress(bytes(message.data), what)[0], what)
    return demosaiced(samples, message.format, colour)


def decode_depth(message: Any, units_per_metre: float = 0.0) -> Depth:
    """Metres, zero in holes. By default from millimetres (16UC1) or metres (32FC1), as REP 118
    has it. It may be compressed."""
    samples = _decompress_depth(message) if hasattr(message, "format") else depth_samples(message)
    if samples.dtype == np.uint16:
        return np.multiply(samples, 1 / (units_per_metre or 1000), dtype=np.float32)
    metres = np.where(np.isfinite(samples) & (samples > 0), samples, np.float32(0))
    return np.divide(metres, units_per_metre or 1, dtype=np.float32)


def _decompress_depth(message: Any) -> NDArray[Any]:
    name, what = message.format.lower(), f"the {message.format!r} depth image"
    if "rvl" in name:
        raise FrameError(
            Drop.DAMAGED, "RVL depth is not supported; set the publisher's depth format to png"
        )
    data, start = bytes(message.data), _DEPTH_HEADER_BYTES if "compresseddepth" in name else 0
    samples = decompress(data[start:], what)[0]
    if samples.ndim != 2 or samples.dtype not in (np.uint16, np.float32):
        raise FrameError(Drop.DAMAGED, f"{what} is neither 16UC1 nor 32FC1")
    if not (start and name.startswith("32fc1")):
        return samples
    a, b = np.frombuffer(data[4:start], "<f4")
    with np.errstate(all="ignore"):
        return np.where(samples > 0, a / (samples.astype(np.float32) - b), np.float32(0))


def read_image(path: Path, colour: bool = False) -> NDArray[np.uint8]:
    return to_picture(file_samples(path)[0], colour)


def file_samples(path: Path) -> tuple[NDArray[Any], int]:
    """As `decompress` gives them."""
    samples, degrees = _read(path)
    return _whole_numbers(samples, str(path)), degrees


def read_depth(path: Path, units_per_metre: float) -> Depth:
    samples = _read(path)[0]
    if samples.ndim != 2 or samples.dtype != np.uint16:
        raise FrameError(Drop.DAMAGED, f"{path} is not a 16-bit depth image")
    return np.divide(samples, units_per_metre, dtype=np.float32)


def _read(path: Path) -> tuple[NDArray[Any], int]:
    try:
        return decompress(path.read_bytes(), str(path))
    except OSError as error:
        raise FrameError(Drop.DAMAGED, f"cannot read {path}: {error.strerror}") from error


def _whole_numbers(samples: NDArray[Any], what: str) -> NDArray[Any]:
    if samples.dtype not in (np.uint8, np.uint16):
        raise FrameError(Drop.DAMAGED, f"{what} holds {samples.dtype}; use 8 or 16 bits")
    return samples
