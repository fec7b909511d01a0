"""Localisation, on stars made from known poses."""

import numpy as np
import pytest

from benchmarks.synthetic import Site, circle, line
from mvloma_ros.core.settings import SlamSettings
from mvloma_ros.loops.relocalization import Hint
from mvloma_ros.system import Slam


def mapped(site):
    return site.feed(Slam(site, SlamSettings()), range(len(site.poses))).map()


def localizing(site, saved):
    slam = Slam(site, SlamSettings(localize=True))
    slam.load(saved)
    return slam


def error(slam, saved, number):
    """In the scene's depths. None while it is not in the map."""
    if not slam.local_map.detached:
        newest = slam.local_map.keyframes[0]
        return newest.world_from_camera.distance_to(saved.pose((0, number))[2]) / newest.depth
    return None


@pytest.fixture(scope="module", params=[True, False], ids=["depth", "one camera"])
def ring(request):
    poses = circle(60, laps=0.6)
    return mapped(Site(poses, request.param)), Site(poses, request.param, run_id=1)


def test_one_image_finds_its_place_and_gives_the_tracker_landmarks(ring):
    saved, site = ring
    slam = site.feed(localizing(site, saved), [30], first=30)
    assert error(slam, saved, 30) < 0.005
    local = slam.local_map
    seen = local.keyframes[0].world_from_camera.inverse().apply(local.positions)
    assert len(seen) > 50
    np.testing.assert_allclose(local.lens.project(seen), local.pixels, atol=0.01)


def test_it_follows_the_map_which_stays_as_it_is_and_is_found_again_when_carried(ring):
    saved, site = ring
    slam = localizing(site, saved)
    before = slam.back_end.mapper.atlas.copy()
    for first, last in (5, 45), (50, 55):
        for number in range(first, last):
            site.feed(slam, [number], first)
            assert error(slam, saved, number) < 0.005
    after = slam.map()
    assert after.keyframes.keys() == before.keyframes.keys()
    assert all(after.keyframes[n] is keyframe for n, keyframe in before.keyframes.items())
    assert (after.links, after.lenses) == (before.links, before.lenses)
    assert len(slam.back_end.localizer._own) <= 16


def test_it_goes_on_beyond_the_map_and_does_not_start_there():
    poses = line(np.arange(70) * 0.3)
    saved, site = mapped(Site(poses[:20], True, scene=poses)), Site(poses, True, run_id=1)
    slam = site.feed(localizing(site, saved), range(10, 50), first=10)
    way = slam.local_map.keyframes[0].world_from_camera.distance_to(saved.pose((0, 0))[2])
    assert (slam.local_map.detached, way) == (False, pytest.approx(49 * 0.3, rel=0.01))
    assert site.feed(localizing(site, saved), range(60, 66), first=60).local_map.detached


def test_among_look_alikes_it_waits_for_a_hint():
    poses = line(np.arange(70) * 0.3)
    saved = mapped(Site(poses, True, period=9))
    site = Site(poses, True, period=9, run_id=1)
    slam = site.feed(localizing(site, saved), range(40, 43), first=40)
    assert slam.local_map.detached
    assert slam.back_end.localizer.relocalizer.look_alike
    slam.back_end.hint(Hint(saved.pose((0, 44))[2], 1.5))
    assert error(slam, saved, 42) < 0.005
