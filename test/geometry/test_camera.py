import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mvloma_ros.errors import InputError
from mvloma_ros.geometry.camera import Camera

LENSES = [
    ("plumb_bob", ()),
    ("plumb_bob", (-0.283, 0.074, 2e-4, 2e-5)),
    ("plumb_bob", (0.262, -0.953, -0.005, 0.003, 1.163)),
    ("rational_polynomial", (0.5, -0.1, 1e-3, -1e-3, 0.01, 0.8, 0.05, 0.02)),
    ("equidistant", (0.02, -0.01, 0.003, -0.001)),
]


@given(st.sampled_from(LENSES), st.floats(-0.6, 0.6), st.floats(-0.45, 0.45))
def test_unprojection_undoes_opencvs_projection(lens, x, y):
    camera, ray, zero = (
        Camera(640, 480, 500, 510, 320, 240, *lens),
        np.array([[x, y, 1]]),
        np.zeros(3),
    )
    terms = np.array(lens[1] or [0.0] * 4)
    project = cv2.fisheye.projectPoints if lens[0] == "equidistant" else cv2.projectPoints
    pixel = project(ray[None], zero, zero, camera.matrix, terms)[0].reshape(1, 2)
    np.testing.assert_allclose(camera.project(ray), pixel, atol=1e-6)
    np.testing.assert_allclose(camera.unproject(pixel), ray, atol=1e-6)


def test_a_pixel_beyond_the_lens_model_has_no_ray():
    camera = Camera(640, 480, 300, 300, 320, 240, "plumb_bob", (-0.4, 0, 0, 0))
    assert np.isnan(camera.unproject([[0, 0], [330, 250]])).any(1).tolist() == [True, False]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((0, 0, 0, 0), "uncalibrated"),
        ((500, 500, 320, 240, "double_sphere", (0.1, 0.5)), "'double_sphere'"),
        ((500, 500, 320, 240, "equidistant", (0.1,) * 5), "takes 4 coefficients, not 5"),
    ],
)
def test_a_bad_calibration_is_named(arguments, cause):
    with pytest.raises(InputError, match=cause):
        Camera(640, 480, *arguments)
