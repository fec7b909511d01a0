import numpy as np
import pytest
from support import info_message, write_camera

from mvloma_ros.errors import InputError
from mvloma_ros.geometry.camera import Camera
from mvloma_ros.io.calibration import camera_from_info, is_rectified, read_camera

CAMERA = Camera(640, 480, 500, 505, 318, 242, "plumb_bob", (-0.2, 0.05, 1e-05, 0, 0))


def test_message_and_file_give_the_same_camera(tmp_path):
    write_camera(tmp_path / "camera.yaml", CAMERA)
    assert read_camera(tmp_path / "camera.yaml") == CAMERA
    assert camera_from_info(info_message(CAMERA), rectified=False) == CAMERA


def test_a_binned_pixel_of_a_region_sees_along_the_middle_of_its_sensor_pixels():
    camera = camera_from_info(info_message(CAMERA, binning=2, roi=(100, 40, 400, 300)), False)
    assert (camera.width, camera.height) == (200, 150)
    np.testing.assert_allclose(
        camera.unproject([[10, 20]]), CAMERA.unproject([[120.5, 80.5]]), atol=1e-7
    )


def test_a_rectified_image_uses_p_without_d():
    info = info_message(CAMERA)
    info.p = np.array([450.0, 0, 330, -40, 0, 450, 235, 0, 0, 0, 1, 0])
    assert camera_from_info(info, rectified=True) == Camera(640, 480, 450, 450, 330, 235)
    assert is_rectified("auto", "/zed/left/image_rect_color")
    assert not is_rectified("auto", "/direct/image_raw")
    assert not is_rectified("raw", "/camera/image_rect_raw")


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a: [", "not valid YAML"), ("", "has no 'image_width'"), ("- 1", "name: value")],
)
def test_a_bad_file_is_named(tmp_path, text, cause):
    (tmp_path / "camera.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_camera(tmp_path / "camera.yaml")
