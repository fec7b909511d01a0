"""JPEG, PNG and other image files -> samples, unless they are too large or not whole."""

import warnings
from contextlib import suppress
from io import BytesIO
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from mvloma_ros.core.errors import Drop, FrameError
from mvloma_ros.core.frame import check_size, too_large

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".pgm", ".ppm", ".tif", ".tiff", ".webp")
_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP")
_FLAGS = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR | cv2.IMREAD_IGNORE_ORIENTATION
_JPEG_SCAN, _JPEG_END = b"\xff\xda", b"\xff\xd9"
_JPEG_READ_AHEAD = bytes(16)
_EXIF_ORIENTATION, _EXIF_DEGREES = 0x0112, {3: 180, 6: 90, 8: 270}


def decompress(data: bytes, what: str) -> tuple[NDArray[Any], int]:
    """Grey [H, W] or BGR [H, W, 3] as stored, in the file's sample type, and the clockwise degrees
    by which EXIF would turn it. `what` names it in errors."""
    damaged = FrameError(Drop.DAMAGED, f"cannot decode {what}: it is not a whole JPEG or PNG")
    try:
        degrees = _inspect(data, what)
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), _FLAGS)
    except Image.DecompressionBombError as error:
        raise too_large(what) from error
    except (FrameError, MemoryError):
        raise
    except Exception as error:  # Pillow's parsers raise many kinds
        raise damaged from error
    if pixels is None:
        raise damaged
    return pixels, degrees


def _inspect(data: bytes, what: str) -> int:
    stream = BytesIO(data)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about odd metadata, and Pillow's own size limit
        header = Image.open(stream, formats=_FORMATS)
        check_size(*header.size, what)
        orientation = 1
        with suppress(Exception):  # broken metadata is no reason to lose the picture
            # The base class's method, since the PNG reader's would decode the pixels first.
            orientation = Image.Image.getexif(header).get(_EXIF_ORIENTATION, 1)
        if isinstance(header, JpegImageFile):
            _verify_jpeg(data, stream.tell())
        else:
            header.verify()
    return _EXIF_DEGREES.get(orientation, 0)


def _verify_jpeg(data: bytes, first_scan: int) -> None:
    """Decoders fill in grey when the end marker comes early, but fail if it is not there."""
    end = data.index(_JPEG_END, first_scan)
    # Several scans, as in a progressive JPEG, cannot be decoded without the marker.
    if data.find(_JPEG_SCAN, first_scan, end) < 0:
        unended = Image.open(BytesIO(data[:end] + _JPEG_READ_AHEAD), formats=["JPEG"])
        unended.draft("L", (1, 1))
        unended.load()
