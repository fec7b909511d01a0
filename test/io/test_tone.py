"""16-bit cameras give the picture that an 8-bit one would."""

import cv2
import numpy as np
import pytest
from support import image_message

from mvloma_ros.core.camera import Camera
from mvloma_ros.io.recordings.decoder import FrameDecoder

CAMERA = Camera(320, 240, 300, 300, 160, 120)
GREY = cv2.resize(np.random.default_rng(0).integers(0, 256, (12, 16), np.uint8), (320, 240))
THERMAL = (29000 + GREY * (800 / 255)).astype(np.uint16)


def stream(images):
    decoder = FrameDecoder()
    messages = (image_message(image, "mono16") for image in images)
    return [decoder.from_message(0, m, CAMERA).image.astype(int) for m in messages]


def test_a_thermal_band_is_stretched_to_the_whole_range():
    (picture,) = stream([THERMAL])
    assert np.corrcoef(picture.ravel(), GREY.ravel())[0, 1] > 0.999
    assert picture.std() > GREY.std()


@pytest.mark.parametrize("stuck", [np.s_[0, 0], np.s_[8:240:16, 8:320:16], np.s_[:, 40]])
def test_stuck_pixels_do_not_darken_ten_bits(stuck):
    samples, expected = GREY.astype(np.uint16) * 4, GREY.copy()
    samples[stuck], expected[stuck] = 65535, 255
    assert np.abs(stream([samples])[0] - expected).max() <= 1


def test_a_hot_object_neither_flattens_the_scene_nor_makes_it_flicker():
    hot = THERMAL.copy()
    hot[:60, :60] = 55000
    before, during, after = (picture[100:] for picture in stream([THERMAL, hot, THERMAL]))
    assert max(np.abs(during - before).mean(), np.abs(after - during).mean()) < 5
    assert stream([hot])[0][100:].std() > GREY.std() / 2


def test_the_gain_is_steady_as_the_light_crosses_a_power_of_two():
    pictures = stream([(GREY * gain).astype(np.uint16) for gain in (4, 4.6, 4, 4.6)])
    assert np.abs(pictures[2] - pictures[0]).mean() < 8


def test_a_stream_recovers_at_once_from_a_blank_start():
    pictures = stream([0 * THERMAL, THERMAL])
    np.testing.assert_array_equal(pictures[1], stream([THERMAL])[0])


def test_a_covered_thermal_lens_stays_blank():
    noise = np.random.default_rng(0).normal(29000, 2, GREY.shape).astype(np.uint16)
    assert stream([noise])[0].std() < 3
