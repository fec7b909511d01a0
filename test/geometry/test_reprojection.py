"""The reprojection model's Jacobians, against finite differences."""

import numpy as np
import pytest
from support import pose

from mvloma_ros.core.camera import LENS_TERMS, Camera
from mvloma_ros.core.map import OBSERVATION, Link, Map, MapKeyframe, through_lens
from mvloma_ros.core.star import Key
from mvloma_ros.geometry.normal_equations import Problem
from mvloma_ros.geometry.reprojection import Measurements, Reprojection
from mvloma_ros.mapping.bundle import Bundle
from mvloma_ros.mapping.corrections import set_lens

CAMERAS = {
    "pinhole": Camera(640, 480, 400, 410, 320, 240),
    "distorted": Camera(640, 480, 400, 410, 320, 240, "plumb_bob", (-0.2, 0.05, 1e-3, -2e-3)),
    "fisheye": Camera(640, 480, 250, 255, 320, 240, "equidistant", (0.02, -0.01, 0.0, 0.0)),
}
COLUMNS = 12 + LENS_TERMS


def small_map(camera):
    """Three views that each host a third of the landmarks, with noisy pixels and depths."""
    rng, atlas = np.random.default_rng(0), Map(metric={0})
    points = rng.uniform((-1, -0.8, 3), (1, 0.8, 6), (30, 3))
    for number in range(3):
        at = pose(rng.normal(0, 6, 3), rng.normal(0, 0.3, 3))
        local, rows = at.inverse().apply(points), np.zeros(30, OBSERVATION)
        rows["landmark"], rows["host"] = np.arange(30), np.arange(30) % 3
        rows["pixel"] = camera.project(local) + rng.normal(0, 1, (30, 2))
        rows["sigma"], rows["sensed"] = (
            rng.uniform(0.3, 1, 30),
            rng.normal(1, 0.01, 30) / local[:, 2],
        )
        rows = through_lens(rows, camera)
        rows["inverse_depth"] = rows["ray"][:, 2] / local[:, 2]
        atlas.add(number, MapKeyframe(Key(0, number), 0, camera, at, np.empty(0), 4.0, 0, rows))
        atlas.link(0, number, Link(1, 1, 1))
    return atlas


def measurements(atlas):
    """In double precision."""
    bundle = Bundle(atlas, [0, 1, 2])
    given = vars(bundle.measurements(slice(None), np.arange(3), True))
    wide = {k: v.astype(np.float64) if v.dtype.kind == "f" else v for k, v in given.items()}
    return Measurements(**wide), bundle


@pytest.mark.parametrize("camera", CAMERAS.values(), ids=CAMERAS)
@pytest.mark.parametrize(("shutter", "tolerance"), [(0, 1e-5), (0.003, 0.02)])
def test_each_jacobian_is_the_errors_derivative(camera, shutter, tolerance):
    """With a shutter they are right to first order in it."""
    given, bundle = measurements(small_map(camera))
    model, rng = Reprojection(given, np.ones(3, bool)), np.random.default_rng(1)
    start = np.zeros((3, COLUMNS))
    start[:, 6:12], start[:, 12:] = rng.normal(0, shutter, (3, 6)), rng.normal(0, 0.003, LENS_TERMS)
    unknowns = bundle.unknowns().moved(start, 0)
    fit = model.evaluate(unknowns)
    by_views, by_depth = model.jacobians(fit, np.ones_like(fit.errors))
    by_views = model.in_order(by_views.transpose(1, 2, 0, 3))

    def derivative(step, depth_step):
        ahead, back = (
            model.evaluate(unknowns.moved(h * step, h * depth_step)) for h in (1e-6, -1e-6)
        )
        return model.in_order(ahead.errors - back.errors) / 2e-6

    def assert_close(ours, theirs):
        np.testing.assert_allclose(ours, theirs, atol=tolerance * np.abs(theirs).max())

    assert_close(model.in_order(by_depth), derivative(0 * start, 1))
    of_target = [*range(6), *range(12, 18), *range(24, 24 + LENS_TERMS)]
    of_host = [*range(6, 12), *range(18, 24), *range(24 + LENS_TERMS, 24 + 2 * LENS_TERMS)]
    for view, column in np.ndindex(3, COLUMNS):
        step = 0 * start
        step[view, column] = 1
        ours = by_views[of_target[column]] * (given.targets == view)
        assert_close(ours + by_views[of_host[column]] * (given.hosts == view), derivative(step, 0))


@pytest.mark.parametrize("camera", CAMERAS.values(), ids=CAMERAS)
@pytest.mark.parametrize("term", range(LENS_TERMS))
def test_the_lens_model_predicts_the_errors_through_a_changed_lens(camera, term):
    def errors(atlas, change):
        given, bundle = measurements(atlas)
        model, step = Reprojection(given, np.ones(3, bool)), np.zeros((3, COLUMNS))
        step[:, 12:] = change
        return model.in_order(model.evaluate(bundle.unknowns().moved(step, 0)).errors[:2])

    atlas, change = small_map(camera), np.eye(LENS_TERMS)[term] * 0.01
    before, predicted = errors(atlas, 0), errors(atlas, change)
    set_lens(atlas, camera, camera.corrected(change))
    found = errors(atlas, 0)
    assert np.abs(predicted - found).max() < 0.05 * np.abs(found - before).max()
    np.testing.assert_allclose(atlas.lenses[camera].correction_from(camera), change, atol=1e-12)


def test_the_gradient_is_the_robust_costs():
    given, bundle = measurements(small_map(CAMERAS["distorted"]))
    columns = np.arange(3 * COLUMNS).reshape(3, -1)
    problem, unknowns = Problem(given, columns, bundle.measured(slice(None))), bundle.unknowns()
    fit = problem.model.evaluate(unknowns)
    system, step = problem.linearise(fit, 4.0), np.random.default_rng(0).normal(0, 1, columns.size)
    # The reduced gradient is the cost's where the depths follow the views.
    depth_step = -system.depth_variance * (system.coupling @ step)
    ahead, back = (
        problem.cost(problem.model.evaluate(unknowns.moved(h * step[columns], h * depth_step)), 4.0)
        for h in (1e-8, -1e-8)
    )
    assert 2 * system.gradient @ step == pytest.approx((ahead - back) / 2e-8, rel=1e-4)
    np.testing.assert_allclose(problem.with_gradients(system, fit, 4.0).gradient, system.gradient)
