"""Photos and videos follow one rule: the calibration describes the pixels as stored."""

import struct

import cv2
import numpy as np
import pytest
from PIL import Image
from support import write_video

from mvloma_ros.core.camera import Camera
from mvloma_ros.io.images import orientation
from mvloma_ros.io.recordings.image_folder import ImageFolder
from mvloma_ros.io.recordings.video import Video

STORED = cv2.resize(np.array([[250, 130], [70, 0]], np.uint8), (64, 48))
WIDE, TALL = Camera(64, 48, 50, 50, 32, 24), Camera(48, 64, 50, 50, 24, 32)


def photo(folder, degrees, camera):
    exif = Image.Exif()
    exif[0x0112] = {90: 6, 180: 3, 270: 8}[degrees]
    Image.fromarray(STORED).save(folder / "a.jpg", exif=exif, quality=95)
    return ImageFolder([folder / "a.jpg"], camera)


def video(folder, degrees, camera):
    """The tag is the matrix in the MP4's track header."""
    path = write_video(folder / "a.mp4", [np.dstack([STORED] * 3)] * 2, "mp4v", 10)
    data, angle = bytearray(path.read_bytes()), np.radians(degrees)
    cos, sin = (round(65536 * f(angle)) for f in (np.cos, np.sin))
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, cos, sin, 0, -sin, cos)
    path.write_bytes(data)
    return Video(path, camera)


@pytest.mark.parametrize("make", [photo, video])
@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_tag_is_ignored_and_that_is_said(tmp_path, caplog, make, degrees):
    orientation._say_ignored.cache_clear()
    frame = next(iter(make(tmp_path, degrees, WIDE))).load()
    assert np.abs(frame.image.astype(int) - STORED).mean() < 6
    assert f"rotates the picture by {degrees} degrees" in caplog.text


@pytest.mark.parametrize("make", [photo, video])
@pytest.mark.parametrize(("degrees", "turn"), [(90, cv2.ROTATE_90_CLOCKWISE), (270, 2)])
def test_a_calibration_of_the_upright_picture_gets_that(tmp_path, caplog, make, degrees, turn):
    frame = next(iter(make(tmp_path, degrees, TALL))).load()
    assert np.abs(frame.image.astype(int) - cv2.rotate(STORED, turn)).mean() < 6
    assert frame.pixels(in_colour=True).shape[:2] == (64, 48)
    assert not caplog.text
