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
from mvloma_ros.io.compression import decompress
from mvloma_ros.io.encodings import demosaiced, depth_samples, picture_samples
from mvloma_ros.io.messages import nanoseconds

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
INFO_TYPES = ("sensor_msgs/msg/CameraInfo",)

# compressedDepth starts with a format code, and A and B of metres = A / (sample - B).
_DEPTH_HEADER_BYTES = 12


def is_ours(topic: str) -> bool:
    """The matcher publishes a picture and a calibration too, and they are no camera's."""
    return topic.endswith(("mvloma/star_picture", "mvloma/camera_info"))


def stamp_ns(message: Any) -> int:
    return nanoseconds(message.header.stamp)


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
    if not hasattr(message, "format"):
        return to_picture(picture_samples(message, colour), colour)
    what = f"the {message.format!r} image"
    samples = _whole_numbers(decompress(bytes(message.data), what), what)
    return to_picture(demosaiced(samples, message.format.split(";")[0], colour), colour)


def decode_depth(message: Any) -> Depth:
    """Metres, zero in holes, from millimetres (16UC1) or metres (32FC1), compressed or not."""
    samples = _decompress_depth(message) if hasattr(message, "format") else depth_samples(message)
    if samples.dtype == np.uint16:
        return np.multiply(samples, 1e-3, dtype=np.float32)
    return np.where(np.isfinite(samples) & (samples > 0), samples, np.float32(0))


def _decompress_depth(message: Any) -> NDArray[Any]:
    name, what = message.format.lower(), f"the {message.format!r} depth image"
    if "rvl" in name:
        raise FrameError(
            Drop.DAMAGED, "RVL depth is not supported; set the publisher's depth format to png"
        )
    data, start = bytes(message.data), _DEPTH_HEADER_BYTES if "compresseddepth" in name else 0
    samples = decompress(data[start:], what)
    if samples.ndim != 2 or samples.dtype not in (np.uint16, np.float32):
        raise FrameError(Drop.DAMAGED, f"{what} is neither 16UC1 nor 32FC1")
    if not (start and name.startswith("32fc1")):
        return samples
    a, b = np.frombuffer(data[4:start], "<f4")
    with np.errstate(all="ignore"):
        return np.where(samples > 0, a / (samples.astype(np.float32) - b), np.float32(0))


def read_image(path: Path, colour: bool = False) -> NDArray[np.uint8]:
    return to_picture(_whole_numbers(_read(path), str(path)), colour)


def read_depth(path: Path, units_per_metre: float) -> Depth:
    samples = _read(path)
    if samples.ndim != 2 or samples.dtype != np.uint16:
        raise FrameError(Drop.DAMAGED, f"{path} is not a 16-bit depth image")
    return np.divide(samples, units_per_metre, dtype=np.float32)


def _read(path: Path) -> NDArray[Any]:
    try:
        return decompress(path.read_bytes(), str(path))
    except OSError as error:
        raise FrameError(Drop.DAMAGED, f"cannot read {path}: {error.strerror}") from error


def _whole_numbers(samples: NDArray[Any], what: str) -> NDArray[Any]:
    if samples.dtype not in (np.uint8, np.uint16):
        raise FrameError(Drop.DAMAGED, f"{what} holds {samples.dtype}; use 8 or 16 bits")
    return samples


def to_picture(samples: NDArray[Any], colour: bool = False) -> NDArray[np.uint8]:
    """Grey or RGB, from grey or BGR of 8 or 16 bits."""
    # Sensors often fill only 10 or 12 of the 16 bits.
    bits = 8 if samples.dtype == np.uint8 else max(8, int(samples.max()).bit_length())
    if samples.ndim == 3:
        samples = cv2.cvtColor(samples, cv2.COLOR_BGR2RGB if colour else cv2.COLOR_BGR2GRAY)
    if samples.dtype != np.uint8:
        samples = cv2.convertScaleAbs(samples, alpha=255 / (2**bits - 1))
    return np.asarray(samples, np.uint8)
