import re
from dataclasses import replace

import cv2
import numpy as np
import pytest
from support import drop_of, info_message, write_camera

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.errors import InputError
from mvloma_ros.io.calibration.cameras import camera_from_info, is_rectified, read_camera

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
    ("model", "d"),
    [
        ("plumb_bob", [-0.2, 0.05, 1e-3, 2e-3]),
        ("plumb_bob", [-0.2, 0.05, 1e-3, 2e-3, 0.01]),
        ("rational_polynomial", [0.5, -0.1, 1e-3, 2e-3, 0.01, 0.7, 0.02, 0.03]),
        ("equidistant", [-0.02, 0.03, -0.01, 0.002]),
        ("equidistant", [-0.02, 0.03, -0.01, 0.002, 0]),
        ("equidistant", []),
        ("plumb_bob", []),
        ("", []),
    ],
)
def test_camera_info_projects_as_opencv_does(model, d):
    info = replace(info_message(CAMERA), distortion_model=model, d=np.array(d, float))
    points, zero = np.array([[0.4, -0.3, 1], [-1, 0.5, 2.5]]), np.zeros(3)
    terms = np.array(d or [0.0] * 4)
    if model == "equidistant":
        pixels = cv2.fisheye.projectPoints(points[None], zero, zero, CAMERA.matrix, terms[:4])[0]
    else:
        pixels = cv2.projectPoints(points, zero, zero, CAMERA.matrix, terms)[0]
    found = camera_from_info(info, rectified=False).project(points)
    np.testing.assert_allclose(found, pixels.reshape(-1, 2), atol=1e-6)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"k": np.zeros(9)}, "fx=0"),
        ({"distortion_model": "double_sphere"}, "'double_sphere'"),
        ({"distortion_model": "double_sphere", "d": np.zeros(5)}, "'double_sphere'"),
        ({"d": np.ones(3)}, "not 3"),
    ],
)
def test_unusable_camera_info_is_uncalibrated(fields, cause):
    info = replace(info_message(CAMERA), **fields)
    assert re.match(f"uncalibrated: .*{cause}", drop_of(camera_from_info, info, False))


ROS = """image_width: 640
image_height: 480
camera_name: front
camera_matrix:
  rows: 3
  cols: 3
  data: [500.  ,   0.  , 318.  ,
           0.  , 505.  , 242.  ,
           0.  ,   0.  ,   1.  ]
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: [-0.2, 0.05, 1e-05, 0, 0]
projection_matrix:
  data: [450, 0, 330, 0, 0, 450, 235, 0, 0, 0, 1, 0]
"""
OPENCV = """%YAML:1.0
---
calibration_time: "Mon 04 Mar 2024 10:00:00"
image_width: 640
image_height: 480
camera_matrix: !!opencv-matrix
   rows: 3
   cols: 3
   dt: d
   data: [ 5.0e+02, 0., 318., 0., 505.,
       242., 0., 0., 1. ]
distortion_coefficients: !!opencv-matrix
   rows: 5
   cols: 1
   dt: d
   data: [ -2.0e-01, 5.0e-02, 1.0e-05, 0., 0. ]
"""
EUROC = """# General sensor definitions.
sensor_type: camera
rate_hz: 20
resolution: [640, 480]
camera_model: pinhole
intrinsics: [500, 505, 318, 242] #fu, fv, cu, cv
distortion_model: radial-tangential
distortion_coefficients: [-0.2, 0.05, 1e-05, 0]
"""
KALIBR = """cam0:
  camera_model: pinhole
  distortion_coeffs: [-0.2, 0.05, 1.0e-05, 0.0]
  distortion_model: radtan
  intrinsics: [500, 505, 318, 242]
  resolution: [640, 480]
  rostopic: /cam0/image_raw
"""
CHAIN = KALIBR + KALIBR.replace("cam0", "cam1").replace("500", "400")
FILES = {
    "ros": ROS,
    "opencv": OPENCV,
    "opencv 2": OPENCV.replace("---\n", "").replace("_w", "_W").replace("camera_m", "Camera_M"),
    "opencv interactive": re.sub("image_w.*\n.*", "cameraResolution: [ 640, 480 ]", OPENCV)
    .replace("camera_matrix", "cameraMatrix")
    .replace("distortion_coefficients", "dist_coeffs"),
    "euroc": EUROC,
    "kalibr": KALIBR,
}


@pytest.fixture
def read(tmp_path):
    def read(text, name="", **options):
        (tmp_path / "camera.yaml").write_bytes(text.encode())
        return read_camera(tmp_path / f"camera.yaml{name}", **options)

    return read


@pytest.mark.parametrize("text", FILES.values(), ids=FILES)
def test_every_format_gives_the_same_camera_however_it_is_saved(read, text):
    for saved in (
        text,
        "\ufeff" + text.replace("\n", "\r\n"),
        text.replace(": ", ":\t").replace("\n", " \t\n"),
        "# by hand\n\n" + text.replace("\n", " # why\n\n"),
    ):
        camera = read(saved)
        assert replace(camera, distortion=(*camera.distortion, 0)[:5]) == CAMERA


def test_a_fisheye_file_that_opencv_itself_wrote(tmp_path):
    camera = replace(CAMERA, model="equidistant", distortion=(-0.02, 0.03, 1e-5, 0))
    storage = cv2.FileStorage(str(tmp_path / "out.yml"), cv2.FILE_STORAGE_WRITE)
    for item in {"image_width": 640, "image_height": 480, "fisheye_model": 1}.items():
        storage.write(*item)
    storage.write("camera_matrix", camera.matrix)
    storage.write("distortion_coefficients", np.array([camera.distortion]))
    storage.release()
    assert read_camera(tmp_path / "out.yml") == camera


def test_kalibr_lens_models(read):
    assert read(KALIBR.replace("radtan", "equidistant")).model == "equidistant"
    assert read(KALIBR.replace("radtan", "none")) == replace(CAMERA, distortion=())


def test_one_camera_of_a_chain_is_chosen_by_topic_or_by_name(read):
    assert read(CHAIN, topic="/cam0/image_raw").fx == 500
    assert read(CHAIN, topic="cam1/image_raw/compressed").fx == 400
    assert read(CHAIN, ":cam1", topic="/cam0/image_raw").fx == 400
    with pytest.raises(InputError, match="no camera 'cam2'; it names cam0, cam1"):
        read(CHAIN, ":cam2")


def test_a_file_serves_a_rectified_image_only_if_it_can(read):
    assert read(ROS, rectified=True) == Camera(640, 480, 450, 450, 330, 235)
    assert read(KALIBR.replace("radtan", "none"), rectified=True).fx == 500
    with pytest.raises(InputError, match="no projection_matrix"):
        read(KALIBR, rectified=True)


BAD_FILES = {
    "not valid YAML": "a: [",
    "has no 'image_width'": "",
    "name: value": "- 1",
    r"character '\\t'.*line 5": ROS.replace("  rows", "\trows"),
    "has no 'distortion_coefficients'": ROS.replace("distortion_c", "c"),
    "'camera_matrix' has 10 numbers, not 9": ROS.replace("500.", "500,5"),
    "'camera_matrix' must hold numbers.*'fx'": ROS.replace("500.", "fx"),
    "'image_height' has a number that is missing": ROS.replace("480", ""),
    "transposed": OPENCV.replace("318., 0., 505.,\n       242., 0., 0.", "0, 0, 505, 0, 318, 242"),
    "uncalibrated": ROS.replace("500.", "0"),
    "camera_model 'omni'": KALIBR.replace("pinhole", "omni"),
    "model 'fov'": KALIBR.replace("radtan", "fov"),
    r"one of :cam0 \(/cam0/image_raw\), :cam1": CHAIN,
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_named(read, cause):
    with pytest.raises(InputError, match=f"camera.yaml.*{cause}"):
        read(BAD_FILES[cause])
