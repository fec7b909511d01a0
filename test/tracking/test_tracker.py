from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from benchmarks.synthetic import Site, circle, drift_scale, line, pose
from mvloma_ros.core.estimate import Status
from mvloma_ros.core.settings import MapSettings
from mvloma_ros.system import Slam
from mvloma_ros.tracking.tracker import State, Tracker


def track(stars):
    tracker = Tracker()
    return [tracker.add(star) for star in stars]


def path(fixes):
    return [(fix.keyframe.stamp_ns, fix.keyframe.world_from_camera) for fix in fixes]


@pytest.mark.parametrize("metric", [False, True])
def test_stars_of_any_unit_chain_at_one_scale(metric):
    site = Site(circle(40, laps=0.4), metric)
    fixes = track(map(site.star, range(1, 40)))
    assert {(fix.state, fix.metric) for fix in fixes} == {(State.TRACKING, metric)}
    assert site.ate(path(fixes)) < 0.06


@pytest.mark.parametrize("missing", [{10}, {10, 11}, {5, 7, 9, 11, 13}])
def test_it_rides_through_dropped_messages(missing):
    site = Site(circle(25, laps=0.25))
    fixes = track(site.star(n) for n in range(1, 25) if n not in missing)
    assert {fix.state for fix in fixes} == {State.TRACKING}
    assert site.ate(path(fixes)) < 0.06


def test_it_rides_through_a_turn_on_the_spot():
    walk = line(np.arange(10) * 0.3)
    turn = [walk[-1] @ pose([0, angle, 0], [0] * 3) for angle in (4, 8, 12, 16, 20)]
    site = Site([*walk, *turn, *(turn[-1] @ step for step in walk[1:])])
    turning = range(12, 15)
    fixes = track(
        site.star(n, status=Status.ROTATION_ONLY if n in turning else Status.OK)
        for n in range(1, 24)
    )
    assert [fixes[n - 1].state for n in (11, *turning, 15)] == [
        State.TRACKING,
        *[State.WEAK] * 3,
        State.TRACKING,
    ]
    turned = fixes[0].keyframe.world_from_camera.rotation_angle_to(
        fixes[-1].keyframe.world_from_camera
    )
    assert turned == pytest.approx(20, abs=1)
    # No depth crosses the turn, so each leg settles at a scale of its own.
    assert max(site.ate(path(fixes[:11])), site.ate(path(fixes[16:]))) < 0.05


def test_a_loss_is_told_at_once_and_the_covariance_never_hides_it():
    site = Site(line(np.arange(12) * 0.3), metric=True)
    stars = [*map(site.star, range(1, 6)), site.star(6, status=Status.FAILED), site.star(7, [6])]
    *_, before, lost, after = track(stars)
    assert [fix.state for fix in (before, lost, after)] == [
        State.TRACKING,
        State.LOST,
        State.TRACKING,
    ]
    known, unknown = (np.trace(fix.drift.covariance(np.zeros(3))) for fix in (before, after))
    assert known < 0.1 < 1e5 < unknown


def test_a_new_run_or_a_long_gap_is_a_loss_and_a_repeat_is_ignored():
    site, restarted = (Site(line(np.arange(20) * 0.3), run_id=run_id) for run_id in (0, 1))
    fixes = track([site.star(1), site.star(1), site.star(9), site.star(10), restarted.star(1)])
    states = [fix and fix.state for fix in fixes]
    assert states == [State.TRACKING, None, State.LOST, State.TRACKING, State.LOST]


def test_one_wrong_edge_does_not_bend_the_path():
    site = Site(circle(25, laps=0.25))
    stars = list(map(site.star, range(1, 25)))
    edge = stars[12].edges[1]
    wrong = pose([0, 25, 0], [0.5, 0.2, 0]) @ edge.estimate.neighbor_from_center
    stars[12].edges[1] = replace(edge, estimate=replace(edge.estimate, neighbor_from_center=wrong))
    assert site.ate(path(track(stars))) < 0.06


def test_its_memory_is_bounded():
    site, tracker = Site(line(np.arange(150) * 0.3)), Tracker()
    for number in range(1, 150):
        tracker.add(site.star(number))
    assert len(tracker.keyframes) == 128


def test_beside_a_map_it_has_the_maps_scale_and_does_not_jump_at_a_loop():
    site = Site(circle(104, laps=1.04), metric=True)
    slam = Slam(site, MapSettings())
    fixes = [slam.add(site.next_star(number)) for number in range(60)][1:]
    assert site.ate(path(fixes)) < 0.01

    site = Site(site.poses)
    slam = site.feed(Slam(site, MapSettings()), range(88))
    drift_scale(slam.back_end.mapper.atlas, 1.5)
    slam.back_end.mapper.bent()
    fixes = [slam.add(site.next_star(number)) for number in range(88, 104)]
    assert slam.back_end.closer.loops
    steps = np.array([b.difference(a) for (_, a), (_, b) in pairwise(path(fixes))])
    lengths = np.linalg.norm(steps.reshape(-1, 2, 3), axis=2)
    assert lengths[:, 0].max() < 1.8 * lengths[:, 0].min()
    a, b = (slam.back_end.mapper.atlas.pose(fix.keyframe.key)[2] for fix in fixes[-2:])
    assert lengths[-1, 0] == pytest.approx(np.linalg.norm(b.translation - a.translation), rel=0.05)
    np.testing.assert_allclose(np.degrees(lengths[:, 1]), 3.6, atol=0.3)
