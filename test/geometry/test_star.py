"""Star geometry on made-up matches, whose noise and outliers are known."""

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

CAMERA = Camera(640, 480, 460, 460, 320, 240, "plumb_bob", (-0.28, 0.07, 0, 0))
COUNT = 300
MOVES = [
    pose([1, -3, 2], [0.3, 0.02, 0.05]),
    pose([-2, 5, 0], [-0.6, 0.1, -0.1]),
    pose([4, 1, -6], [0.1, 0.5, 0.7]),
]


def scatter(rng, plane=None):
    """Points in the centre's view: at depths of 3 to 9, or on the plane `plane . X = 1`."""
    rays = CAMERA.unproject(rng.uniform((60, 50), (580, 430), (COUNT, 2)))
    return rays * (rng.uniform(3, 9, COUNT) if plane is None else 1 / (rays @ plane))[:, None]


def observe(rng, points, move, noise=0.4, outliers=0.15, subset=slice(None), moved_points=None):
    seen = CAMERA.project(
        (points if moved_points is None else moved_points) @ move.rotation.T + move.translation
    )
    seen += rng.normal(0, noise, seen.shape)
    wrong = np.arange(COUNT) >= COUNT * (1 - outliers)
    seen[wrong] = rng.uniform(0, 480, (wrong.sum(), 2))
    index, ones = np.arange(COUNT), np.ones(COUNT)
    columns = index, index, CAMERA.project(points), seen, ones, ones * noise
    return Observations.of(Matches(*(column[subset] for column in columns)), CAMERA, CAMERA)


def solve(edges, measured=None, **settings):
    return estimate_star(edges, COUNT, PoseSettings(**settings), measured)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("refine", [True, False])
def test_poses_through_a_distorting_lens(rng, refine):
    points = scatter(rng)
    star = solve([observe(rng, points, move) for move in MOVES], refine=refine)
    for estimate, move in zip(star.estimates, MOVES, strict=True):
        assert (estimate.status, estimate.scale) == (
            Status.OK,
            Scale.STAR if refine else Scale.UNIT,
        )
        assert estimate.neighbor_from_center.angle_to(move) < 1.5
        assert estimate.inliers[:255].mean() > 0.95
        assert estimate.inliers[255:].mean() < 0.1
        if not refine:
            assert np.linalg.norm(estimate.neighbor_from_center.translation) == pytest.approx(1)


def test_a_stars_unit_is_its_median_depth(rng):
    points = scatter(rng)
    star = solve([observe(rng, points, move, outliers=0) for move in MOVES])
    unit = np.median(points[:, 2])
    for estimate, move in zip(star.estimates, MOVES, strict=True):
        found = estimate.neighbor_from_center.translation * unit
        assert np.linalg.norm(found) == pytest.approx(np.linalg.norm(move.translation), rel=0.02)
    assert np.nanmedian(np.abs(star.inverse_depths * points[:, 2] / unit - 1)) < 0.02


def test_measured_depths_give_metres_even_when_standing_still(rng):
    points, moves = scatter(rng), [*MOVES, pose([0, 4, 0], [0, 0, 0])]
    measured = Depths(1 / points[:, 2], np.where(np.arange(COUNT) % 3, 1 / 0.003**2, 0))
    star = solve([observe(rng, points, move) for move in moves], measured)
    for estimate, move in zip(star.estimates, moves, strict=True):
        assert (estimate.status, estimate.scale) == (Status.OK, Scale.METRIC)
        np.testing.assert_allclose(
            estimate.neighbor_from_center.translation, move.translation, atol=0.01
        )


def test_a_match_that_disagrees_across_three_views_is_no_inlier(rng):
    points = scatter(rng)
    slid = points.copy()
    slid[:20] *= 0.7  # still on their epipolar lines
    edges = [observe(rng, points, move, outliers=0) for move in [*MOVES, *MOVES[1:]]]
    edges[0] = observe(rng, points, MOVES[0], outliers=0, moved_points=slid)
    assert solve(edges, refine=False).estimates[0].inliers[:20].all()
    assert not solve(edges).estimates[0].inliers[:20].any()


@pytest.mark.parametrize("turn", [[0, 0, 0], [3, -9, 5]])
@pytest.mark.parametrize("noise", [1e-9, 0.4, 0.8])
def test_pure_rotation_invents_no_translation(rng, turn, noise):
    points, move = scatter(rng), pose(turn, [0, 0, 0])
    edges = [observe(rng, points, move, noise), observe(rng, points, MOVES[0])]
    estimate = solve(edges).estimates[0]
    assert estimate.status is Status.ROTATION_ONLY
    assert not estimate.neighbor_from_center.translation.any()
    assert estimate.neighbor_from_center.rotation_angle_to(move) < 0.1


def through_shutter(points, turn):
    """Where points seem to be, to a camera that turns by `turn` over a focal length of rows."""
    seen = points
    for _ in range(3):
        seen = Rotation.from_rotvec(seen[:, 1:2] / seen[:, 2:] * turn).apply(points)
    return seen


def observe_rolling(rng, points, moves, spread):
    center, index = through_shutter(points, rng.normal(0, spread, 3)), np.arange(COUNT)
    for move in moves:
        local = points @ move.rotation.T + move.translation
        seen = CAMERA.project(through_shutter(local, rng.normal(0, spread, 3)))
        pixels = CAMERA.project(center), seen + rng.normal(0, 0.4, seen.shape)
        found = Matches(index, index, *pixels, np.ones(COUNT), np.full(COUNT, 0.4))
        yield Observations.of(found, CAMERA, CAMERA)


def test_a_rolling_shutter_does_not_bias_the_poses(rng):
    errors = []
    for _ in range(8):
        star = solve(list(observe_rolling(rng, scatter(rng), MOVES, 0.015)))
        for estimate, move in zip(star.estimates, MOVES, strict=True):
            errors.append(estimate.neighbor_from_center.angle_to(move))
            assert estimate.inliers.mean() > 0.97
    assert np.median(errors) < 1


@pytest.mark.parametrize("neighbors", [1, 5])
@pytest.mark.parametrize("spread", [0.005, 0.02])
def test_a_turning_rolling_shutter_gives_no_ok_translation(rng, spread, neighbors):
    for _ in range(8):
        moves = [pose(rng.normal(0, 2, 3), [0, 0, 0]) for _ in range(neighbors)]
        star = solve(list(observe_rolling(rng, scatter(rng), moves, spread)))
        for estimate, move in zip(star.estimates, moves, strict=True):
            assert estimate.status is not Status.OK
            if estimate.status is Status.ROTATION_ONLY:
                assert estimate.neighbor_from_center.rotation_angle_to(move) < 2


def test_a_turning_miscalibrated_camera_gives_no_ok_translation(rng):
    believed, index = (
        replace(CAMERA, fx=475, fy=475, distortion=(-0.25, 0.07, 0, 0)),
        np.arange(COUNT),
    )
    points, edges = scatter(rng), []
    for degrees in (4, 8, 12, 16):
        seen = CAMERA.project(points @ pose([1, degrees, 0], [0, 0, 0]).rotation.T)
        pixels = CAMERA.project(points), seen + rng.normal(0, 0.3, seen.shape)
        found = Matches(index, index, *pixels, np.ones(COUNT), np.full(COUNT, 0.3))
        edges.append(Observations.of(found, believed, believed))
    statuses = {estimate.status for estimate in solve(edges).estimates}
    assert statuses <= {Status.ROTATION_ONLY, Status.AMBIGUOUS}


def test_a_plane_ahead_gives_the_right_pose_or_says_ambiguous(rng):
    statuses = []
    for _ in range(40):
        points = scatter(rng, plane=np.r_[rng.uniform(-0.1, 0.1, 2), 0.2])
        move = pose(rng.normal(0, 2, 3), [*rng.normal(0, 0.1, 2), -0.8])
        (estimate,) = solve([observe(rng, points, move)]).estimates
        statuses.append(estimate.status)
        assert (
            estimate.status is Status.AMBIGUOUS or estimate.neighbor_from_center.angle_to(move) < 6
        )
    assert Status.AMBIGUOUS in statuses


def test_other_edges_resolve_a_plane(rng):
    points = scatter(rng, plane=np.array([0.1, 0.05, 0.2]))
    moves = [pose([0, 1, 0], [0.05, 0, -0.8]), *MOVES]
    edges = [observe(rng, points, move) for move in moves]
    assert solve(edges, refine=False).estimates[0].status is Status.AMBIGUOUS
    estimate = solve(edges).estimates[0]
    assert estimate.status is Status.OK
    assert estimate.neighbor_from_center.angle_to(moves[0]) < 1


@pytest.mark.parametrize("subset", [slice(0), slice(4), slice(14), slice(30), slice(None)])
def test_random_matches_fail(rng, subset):
    points = scatter(rng)
    edges = [
        observe(rng, points, MOVES[0], outliers=1, subset=subset),
        observe(rng, points, MOVES[1]),
    ]
    failed, good = solve(edges).estimates
    assert (failed.status, failed.neighbor_from_center) == (Status.FAILED, None)
    assert not failed.inliers.any()
    assert good.status is Status.OK


def test_an_edge_that_shares_no_track_keeps_unit_scale(rng):
    points = scatter(rng)
    halves = slice(200), slice(200, None)
    star = solve([observe(rng, points, MOVES[1], outliers=0, subset=half) for half in halves])
    assert [estimate.scale for estimate in star.estimates] == [Scale.STAR, Scale.UNIT]


def test_the_inlier_threshold_bites(rng):
    edge = observe(rng, scatter(rng), MOVES[1], noise=1.0, outliers=0)
    counts = [solve([edge], inlier_threshold=t).estimates[0].inliers.sum() for t in (0.5, 1, 3)]
    assert counts[0] + 50 < counts[1] < counts[2] - 20


@pytest.mark.parametrize("claimed", [1.0, 0.6])
def test_the_covariance_covers_the_error(rng, claimed):
    """Also when the matches are noisier than their sigmas claim."""
    distances = []
    for _ in range(40):
        points = scatter(rng)
        edges = [observe(rng, points, move) for move in MOVES]
        edges = [replace(e, whiten=e.whiten / claimed, sigma=e.sigma * claimed) for e in edges]
        for estimate, move in zip(solve(edges).estimates, MOVES, strict=True):
            found = estimate.neighbor_from_center
            turn = Rotation.from_matrix(move.rotation @ found.rotation.T).as_rotvec()
            distances.append(turn @ np.linalg.solve(estimate.covariance[3:, 3:], turn))
    assert np.mean(np.array(distances) < chi2.ppf(0.95, 3)) > 0.9
    assert np.median(distances) > chi2.median(3) / 6


@pytest.mark.parametrize(
    ("confidence", "status"), [(0.01, Status.FAILED), (0.05, Status.AMBIGUOUS), (0.2, Status.OK)]
)
def test_matches_that_fit_must_also_be_confident(rng, confidence, status):
    edge = observe(rng, scatter(rng), MOVES[1])
    (estimate,) = solve([replace(edge, confidence=confidence * edge.confidence)]).estimates
    assert estimate.status is status


def test_a_fit_that_needs_an_implausible_shutter_is_not_ok(rng):
    points = scatter(rng)
    for spread, status in (0.01, Status.OK), (0.06, Status.AMBIGUOUS):
        star = solve(list(observe_rolling(rng, points, MOVES, spread)))
        assert {estimate.status for estimate in star.estimates} == {status}
