import cv2
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.errors import InputError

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


def cameras(model, *bounds):
    """Each coefficient lies within its bound of zero."""
    focal, middle = st.floats(150, 900), st.floats(200, 400)
    terms = st.tuples(*(st.floats(-bound, bound) for bound in bounds))
    return st.builds(
        Camera, st.just(640), st.just(480), *[focal] * 2, *[middle] * 2, st.just(model), terms
    )


def points(degrees):
    def point(off, around, distance):
        off = np.radians(off)
        return distance * np.array(
            [[*np.sin(off) * np.array([np.cos(around), np.sin(around)]), np.cos(off)]]
        )

    return st.builds(point, st.floats(0, degrees), st.floats(-np.pi, np.pi), st.floats(0.1, 50))


BROWN = 0.2, 0.05, 0.005, 0.005, 0.01
FISHEYES = cameras("equidistant", 0.03, 0.005, 5e-4, 5e-5) | cameras("equidistant")
PERSPECTIVES = {
    "pinhole": cameras("plumb_bob"),
    "four terms": cameras("plumb_bob", *BROWN[:4]),
    "five terms": cameras("plumb_bob", *BROWN),
    "rational": cameras("rational_polynomial", *BROWN, 0.1, 0.02, 0.01),
    "tilted": cameras("rational_polynomial", *BROWN, 0.1, 0.02, 0.01, *[0.005] * 6),
}
SIGHTS = {name: (lenses, points(35)) for name, lenses in PERSPECTIVES.items()}
SIGHTS["fisheye"] = FISHEYES, points(110)
every_model = pytest.mark.parametrize("sight", [st.tuples(*s) for s in SIGHTS.values()], ids=SIGHTS)


@every_model
@given(st.data())
def test_a_points_pixel_gives_its_ray_back(sight, data):
    camera, point = data.draw(sight)
    pixel = camera.project(point)
    length = np.linalg.norm(point) if camera.is_fisheye else point[0, 2]
    np.testing.assert_allclose(camera.rays(pixel), point / length, atol=1e-7)
    if point[0, 2] > 1e-3 * length:
        np.testing.assert_allclose(camera.unproject(pixel), point / point[0, 2], 1e-6, 1e-7)


@every_model
@given(st.data())
def test_projection_is_opencvs_in_front_of_the_camera(sight, data):
    camera, point = data.draw(sight)
    assume(point[0, 2] > 1e-6)
    project = cv2.fisheye.projectPoints if camera.is_fisheye else cv2.projectPoints
    terms, zero = np.array(camera.distortion or [0.0] * 4), np.zeros(3)
    pixel = project(point[None], zero, zero, camera.matrix, terms)[0].reshape(1, 2)
    np.testing.assert_allclose(camera.project(point), pixel, atol=1e-6)


@every_model
@given(st.data())
def test_jacobians_are_the_slopes_of_the_projection(sight, data):
    camera, point = data.draw(sight)
    step = 1e-5 * np.linalg.norm(point)
    ahead, back = (camera.project(point + sign * step * np.eye(3)) for sign in (1, -1))
    np.testing.assert_allclose(
        2 * step * camera.pixel_jacobians(point)[0], (ahead - back).T, atol=1e-9
    )


@every_model
@given(st.data())
def test_no_points_give_empty_arrays(sight, data):
    camera, none = data.draw(sight)[0], np.zeros((0, 3))
    assert camera.unproject(camera.project(none)).shape == (0, 3)
    assert camera.pixel_jacobians(none).shape == (0, 2, 3)


@given(cameras("equidistant", 0.3, 0.1, 0.05, 0.01))
def test_a_fisheye_has_rays_just_as_far_as_its_model_does_not_fold(camera):
    angles = np.linspace(0, 3.1, 1000)
    rays = np.c_[np.sin(angles), 0 * angles, np.cos(angles)]
    pixels = camera.project(rays)
    rising = np.logical_and.accumulate(np.diff(pixels[:, 0]) > 0).sum()
    np.testing.assert_allclose(camera.rays(pixels[: rising - 1]), rays[: rising - 1], atol=1e-6)
    beyond = camera.project(np.array([[1e-9, 0, -1]])) if rising == 999 else pixels[rising]
    assert np.isnan(camera.rays(np.add(beyond, (0.02 * beyond.max(), 0)))).all()


def test_no_ray_at_or_past_90_degrees_reaches_z_1():
    camera = Camera(800, 800, 200, 200, 400, 400, "equidistant")
    pixels = np.c_[400 + 200 * np.radians([89.9, 90, 100]), [400] * 3]
    assert np.isnan(camera.unproject(pixels)).all(1).tolist() == [False, True, True]
    np.testing.assert_allclose(
        camera.rays(pixels)[:, 2], np.cos(np.radians([89.9, 90, 100])), atol=1e-12
    )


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
