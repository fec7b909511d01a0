"""Star geometry on made-up matches that lie near and past 90 degrees off axis."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from scipy.stats import chi2
from support import pose

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.estimate import Scale, Status
from mvloma_ros.core.matches import Matches
from mvloma_ros.core.settings import PoseSettings
from mvloma_ros.geometry.normal_equations import Depths
from mvloma_ros.geometry.observations import Observations
from mvloma_ros.geometry.star import estimate_star

LENS = Camera(800, 800, 215, 217, 402, 397, "equidistant", (0.004, -0.006, 0.001, -1e-4))
COUNT, RIGHT = 300, 255
MOVES = [
    pose([2, -3, 6], [0.4, 0.05, -0.1]),
    pose([-4, 2, -12], [-0.3, 0.6, 0.2]),
    pose([1, 4, 3], [0.05, -0.1, -0.8]),
]
# The ranges of degrees off axis, and of degrees around it.
VIEWS = {
    "ring": ((75, 100), (0, 360)),
    "behind": ((91, 100), (0, 360)),
    "one side": ((75, 100), (20, 110)),
    "all over": ((0, 100), (0, 360)),
}
everywhere = pytest.mark.parametrize("view", VIEWS)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def scatter(rng, view):
    off, around = (np.radians(rng.uniform(*span, COUNT)) for span in VIEWS[view])
    rays = np.c_[np.sin(off) * np.cos(around), np.sin(off) * np.sin(around), np.cos(off)]
    return rays * rng.uniform(3, 9, (COUNT, 1))


def observe(rng, points, seen, right=RIGHT, center=LENS, neighbor=LENS):
    """Matches of `points` to those `seen` by the neighbour; after the first `right`, to noise."""
    pixels = neighbor.project(seen) + rng.normal(0, 0.4, (COUNT, 2))
    pixels[right:] = neighbor.project(scatter(rng, "all over"))[right:]
    pixels = center.project(points), pixels
    index = np.arange(COUNT)
    found = Matches(index, index, *pixels, rng.uniform(0.5, 1, COUNT), np.full(COUNT, 0.4))
    return Observations.of(found, center, neighbor)


def solve(rng, points, moves, measured=None, right=RIGHT, **settings):
    edges = [observe(rng, points, move.apply(points), right) for move in moves]
    return estimate_star(edges, COUNT, PoseSettings(**settings), measured)


@everywhere
@pytest.mark.parametrize("refine", [True, False])
def test_far_rays_are_inliers_and_give_the_pose(rng, view, refine):
    star = solve(rng, scatter(rng, view), MOVES, refine=refine)
    for estimate, move in zip(star.estimates, MOVES, strict=True):
        assert estimate.status is Status.OK
        assert estimate.neighbor_from_center.angle_to(move) < 2
        assert estimate.inliers[:RIGHT].mean() > 0.95
        assert estimate.inliers[RIGHT:].mean() < 0.15


def test_the_unit_is_the_median_distance_and_depths_are_along_z(rng):
    points = scatter(rng, "all over")
    star, unit = solve(rng, points, MOVES, right=COUNT), np.median(np.linalg.norm(points, axis=1))
    for estimate, move in zip(star.estimates, MOVES, strict=True):
        found = estimate.neighbor_from_center.translation * unit
        np.testing.assert_allclose(found, move.translation, atol=0.02)
    np.testing.assert_array_equal(np.isnan(star.inverse_depths), points[:, 2] < 0)
    assert np.nanmedian(np.abs(star.inverse_depths * points[:, 2] / unit - 1)) < 0.02


@pytest.mark.parametrize("view", ["ring", "all over"])
@pytest.mark.parametrize("behind", [np.nan, 0.5])
def test_depths_measured_along_z_give_metres(rng, view, behind):
    points = scatter(rng, view)
    ahead = points[:, 2] > 0
    inverse = np.where(ahead, 1 / points[:, 2], behind)
    star = solve(rng, points, MOVES, Depths(inverse, 1 / (0.01 * inverse) ** 2))
    for estimate, move in zip(star.estimates, MOVES, strict=True):
        assert (estimate.status, estimate.scale) == (Status.OK, Scale.METRIC)
        found = estimate.neighbor_from_center.translation
        np.testing.assert_allclose(found, move.translation, atol=0.01)
        assert estimate.inliers[:RIGHT][~ahead[:RIGHT]].mean() > 0.95
    np.testing.assert_allclose(star.inverse_depths, np.where(ahead, inverse, np.nan), rtol=0.03)


@everywhere
@pytest.mark.parametrize("turn", [[0, 0, 0], [3, -5, 25]])
def test_pure_rotation_invents_no_translation(rng, view, turn):
    move = pose(turn, [0, 0, 0])
    for moves in [move], [move, MOVES[0]]:
        estimate = solve(rng, scatter(rng, view), moves).estimates[0]
        assert estimate.status is Status.ROTATION_ONLY
        assert estimate.neighbor_from_center.rotation_angle_to(move) < 0.1
        assert estimate.inliers[:RIGHT].mean() > 0.95


@everywhere
def test_no_ok_edge_is_wrong(rng, view):
    """Short and long moves and few right matches or none, in a cloud of points or a bare room."""
    distances = []
    for trial in range(30):
        points = scatter(rng, view)
        # One wall in a narrow view can fool the verdict, through any lens.
        if trial % 2 and view != "one side":
            points /= np.abs(points / (3, 1.5, 5)).max(1, keepdims=True)
        lengths = 10 ** rng.uniform(-2, -0.3, 1 + trial % 3)
        moves = [pose(rng.normal(0, 4, 3), rng.normal(0, length, 3)) for length in lengths]
        right = rng.choice([0, 150, 210, RIGHT, RIGHT])
        estimates = solve(rng, points, moves, right=right).estimates
        for estimate, move in zip(estimates, moves, strict=True):
            assert right or estimate.status is Status.FAILED
            if estimate.status is Status.OK:
                found = estimate.neighbor_from_center
                assert found.rotation_angle_to(move) < 1
                assert found.direction_angle_to(move) < 10
                turn = move.difference(found)[3:]
                distances.append(turn @ np.linalg.solve(estimate.covariance[3:, 3:], turn))
    assert len(distances) >= 12
    assert np.mean(np.array(distances) < chi2.ppf(0.95, 3)) > 0.85


def test_a_rolling_shutter_follows_the_image_rows(rng):
    def rolling(points):
        seen, turn = points, rng.normal(0, 0.005, 3)
        for _ in range(3):
            rows = (LENS.project(seen)[:, 1:] - LENS.cy) / LENS.fy
            seen = Rotation.from_rotvec(rows * turn).apply(points)
        return seen

    for _ in range(4):
        points = scatter(rng, "ring")
        center = rolling(points)
        edges = [observe(rng, center, rolling(move.apply(points)), COUNT) for move in MOVES]
        star = estimate_star(edges, COUNT, PoseSettings())
        for estimate, move in zip(star.estimates, MOVES, strict=True):
            assert estimate.neighbor_from_center.angle_to(move) < 2
            assert estimate.inliers.mean() > 0.95


@pytest.mark.parametrize("fisheye_is_center", [True, False])
def test_a_fisheye_matches_a_pinhole_that_looks_sideways(rng, fisheye_is_center):
    pinhole = replace(LENS, fx=400, fy=400, model="plumb_bob", distortion=())
    local = pinhole.unproject(rng.uniform(200, 600, (COUNT, 2))) * rng.uniform(3, 9, (COUNT, 1))
    move = pose([0, 80, 0], [0.1, 0.8, 0.3])
    sides = [(local, pinhole), (move.apply(local), LENS)]
    if fisheye_is_center:
        sides, move = sides[::-1], move.inverse()
    (points, center), (seen, neighbor) = sides
    edge = observe(rng, points, seen, RIGHT, center, neighbor)
    (estimate,) = estimate_star([edge], COUNT, PoseSettings()).estimates
    assert estimate.neighbor_from_center.angle_to(move) < 2
    assert estimate.inliers[:RIGHT].mean() > 0.95


def test_a_point_straight_behind_its_ray_does_not_fit(rng):
    points = scatter(rng, "ring")
    edge = observe(rng, points, points)
    assert np.abs(edge.errors(edge.neighbor)).max() < 1e-6
    assert np.abs(edge.errors(-edge.neighbor)).min() > 100
