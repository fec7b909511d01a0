from dataclasses import replace

import numpy as np
import pytest

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.pose import Pose
from mvloma_ros.geometry.resection import Exposure, Prior, Rays, resect

LENSES = [
    Camera(640, 480, 450, 460, 320, 235, distortion=(-0.28, 0.07, 1e-3, -1e-3)),
    Camera(640, 480, 200, 200, 320, 235, "equidistant", (0.02, -0.01, 0, 0)),
]
HOST = Exposure(Pose.from_vector([1, 2, 3, 0.5, -1, 0.3]))
TRUE = HOST.pose @ Pose.from_vector([0.2, -0.05, 0.1, 0.03, -0.08, 0.05])
LOOSE = np.repeat([1, 1, 0.02, 0.02], 3)


def scene(lens, truth, rng, count=150):
    pixels = rng.uniform((90, 60), (550, 420), (count, 2))
    inverse_depths = rng.uniform(0.2, 1, count)
    rays = Rays(*HOST.rays(lens.rays(pixels)), inverse_depths, 0.01 * inverse_depths)
    return rays, rays.projected(truth, lens).pixels


def fitted(rays, pixels, lens, weights=None, sigmas=LOOSE):
    fit, at = None, np.arange(len(pixels))
    weights = np.ones(len(at)) if weights is None else weights
    for _ in range(3):
        start = fit.view if fit else HOST
        maps = rays.projected(start, lens).error_maps(
            at, pixels, np.tile(np.eye(2) / 0.3, (len(at), 1, 1))
        )
        fit = resect(rays, maps, weights, start, Prior(HOST, sigmas), 8)
    return fit


@pytest.mark.parametrize("lens", LENSES)
def test_it_finds_the_pose_and_the_shutter(lens):
    truth = Exposure(TRUE, np.array([0.01, -0.004, 0.002, 0.003, 0.02, -0.005]))
    fit = fitted(*scene(lens, truth, np.random.default_rng(0)), lens)
    np.testing.assert_allclose(fit.view.pose.difference(TRUE), 0, atol=1e-4)
    np.testing.assert_allclose(fit.view.shutter, truth.shutter, atol=3e-4)


def test_its_covariance_is_that_of_its_errors():
    rng, squares = np.random.default_rng(1), []
    for _ in range(40):
        rays, pixels = scene(LENSES[0], Exposure(TRUE), rng)
        rays = replace(rays, inverse_depths=rng.normal(rays.inverse_depths, rays.sigmas))
        fit = fitted(rays, rng.normal(pixels, 0.3), LENSES[0])
        error = (fit.view.pose.inverse() @ TRUE).vector
        squares.append(error @ np.linalg.solve(fit.covariance[:6, :6], error))
    assert 3 < np.mean(squares) < 9


def test_trusted_points_outvote_a_larger_crowd_that_moves():
    rays, pixels = scene(LENSES[0], Exposure(TRUE), np.random.default_rng(2))
    pixels[50:] += 12, 5
    fit = fitted(rays, pixels, LENSES[0], np.where(np.arange(150) < 50, 1, 0.3))
    np.testing.assert_allclose(fit.view.pose.difference(TRUE), 0, atol=1e-3)
    assert fit.squared_errors[:50].max() < 1 < 100 < fit.squared_errors[50:].min()


def test_points_of_unknown_depth_are_triangulated_and_are_no_outliers():
    rays, pixels = scene(LENSES[0], Exposure(TRUE), np.random.default_rng(3))
    unknown = np.arange(150) >= 30
    guessed = replace(
        rays,
        inverse_depths=np.where(unknown, 0.5, rays.inverse_depths),
        sigmas=np.where(unknown, 0.5, rays.sigmas),
    )
    fit = fitted(guessed, pixels, LENSES[0])
    np.testing.assert_allclose(fit.triangulated, rays.inverse_depths, rtol=0.05)
    assert np.median(fit.epipolar_errors) < 0.1
    assert fit.epipolar_errors.max() < 4
