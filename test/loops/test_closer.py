import threading
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.synthetic import Site, circle, drift_scale, line, pose
from mvloma_ros.core.errors import InputError
from mvloma_ros.core.estimate import Status
from mvloma_ros.core.local_map import Similarity
from mvloma_ros.core.settings import MapSettings, SlamSettings
from mvloma_ros.core.star import Key
from mvloma_ros.core.tasks import TaskThreads
from mvloma_ros.loops import pose_graph
from mvloma_ros.system import BackEnd, Slam


def mapped(site, numbers, **settings):
    return site.feed(Slam(site, SlamSettings(**settings)), numbers)


def loops(slam):
    return slam.back_end.closer.loops


def at_home(slam):
    mapper = slam.back_end.mapper
    return mapper.is_home(mapper.newest.submap)


def lengths(found):
    return [len(keys) for keys in found.trajectories()]


@pytest.mark.parametrize("metric", [False, True])
def test_closing_a_loop_takes_out_the_drift(metric):
    site = Site(circle(110, laps=1.1), metric)
    slam = mapped(site, range(80))
    assert not loops(slam)
    atlas = slam.back_end.mapper.atlas
    for first in range(5, 70):  # the heading drifts by three degrees in all
        hinge = atlas.keyframes[first]
        turned = hinge.world_from_camera @ pose([0, 0.05, 0], [0, 0, 0])
        bend = Similarity.between(hinge, replace(hinge, world_from_camera=turned))
        atlas.keyframes |= {n: atlas.keyframes[n].moved(bend) for n in range(first, 80)}
    before = site.map_ate(atlas)
    site.feed(slam, range(80, 110))
    assert loops(slam)
    assert all(center.id - neighbor.id > 85 for center, neighbor in loops(slam))
    assert site.map_ate(slam.map()) < min(0.02, before / 3)


@pytest.mark.parametrize("factor", [4, 1 / 3])
def test_a_large_drift_of_scale_is_spread_round_the_loop(factor, monkeypatch):
    site, bent, closed = Site(circle(104, laps=1.04)), [], pose_graph.closed
    monkeypatch.setattr(pose_graph, "closed", lambda *a: bent.append(closed(*a)) or bent[-1])
    slam = mapped(site, range(88))
    drift_scale(slam.back_end.mapper.atlas, factor)
    site.feed(slam, range(88, 104))
    places = np.array([k.world_from_camera.translation for k in bent[0].keyframes.values()])
    steps = np.linalg.norm(np.diff(places, axis=0), axis=1)
    assert np.abs(np.diff(np.log(steps))).max() < 0.1
    assert site.map_ate(bent[0]) < 0.01 * 2 * np.pi * 6
    assert site.map_ate(slam.map()) < 0.03


def test_look_alike_places_make_no_loop():
    site = Site(line([*np.arange(60) * 0.3, *np.arange(58, 30, -1) * 0.3]), period=6)
    slam = mapped(site, range(len(site.poses)))
    found = slam.map()
    assert any(keyframe.look_alike for keyframe in found.keyframes.values())
    for first, others in found.links.items():
        ids = [found.keyframes[number].key.id for number in (first, *others)]
        assert np.ptp([site.poses[n].translation[0] for n in ids]) < 11
    for center, neighbor in loops(slam):
        assert abs(site.poses[center.id].translation - site.poses[neighbor.id].translation)[0] < 3
    assert site.map_ate(found) < 0.05


def test_among_look_alikes_a_blind_camera_stays_lost():
    """It moves one period in the dark, so that even the window's edges say it has not moved."""
    site = Site(line([*np.arange(45) * 0.3, *np.arange(65, 75) * 0.3]), period=6)
    slam, site.seeing_since = mapped(site, range(45)), 45
    site.feed(slam, range(45, 55))
    assert (lengths(slam.map()), at_home(slam)) == ([45, 10], False)


def test_after_a_loss_it_rejoins_in_the_first_frame_and_scale():
    site = Site(line([*np.arange(30) * 0.3, *np.arange(3, 12) * 0.3 + 0.1]))
    slam = mapped(site, range(30))
    origin = slam.back_end.mapper.atlas.pose(Key(0, 0))[2]
    found = site.feed(slam, range(30, 39), first=30).map()
    assert (lengths(found), site.map_ate(found) < 0.02) == ([39], True)
    np.testing.assert_allclose(found.pose(Key(0, 0))[2].difference(origin), 0, atol=1e-9)


def test_a_keyframe_that_nothing_holds_is_bridged_by_the_next_star():
    site = Site(line(np.arange(12) * 0.3))
    slam = mapped(site, range(6))
    slam.add(site.star(6, status=Status.FAILED))
    found = site.feed(slam, range(7, 12)).map()
    assert (lengths(found), site.map_ate(found) < 0.02) == ([12], True)


def test_at_its_memory_bound_the_map_thins_evenly_but_not_in_the_window():
    site = Site(circle(110, laps=1.1), density=50)
    slam = mapped(site, range(85), map_memory=1)
    mapper = slam.back_end.mapper
    kept = [k.key.id for k in mapper.atlas.keyframes.values() if k.snapshot]
    assert mapper.budget.bytes == sum(mapper.atlas.keyframes[n].snapshot.nbytes for n in kept)
    assert mapper.budget.bytes <= 2**20
    assert (len(mapper.atlas.keyframes), len(kept) < 85, np.diff(kept).max() <= 4) == (
        85,
        True,
        True,
    )
    assert kept[-8:] == list(range(77, 85))
    site.feed(slam, range(85, 110))
    assert loops(slam)
    assert site.map_ate(slam.map()) < 0.02


def test_a_map_of_another_model_is_described_again_and_joins_what_was_there():
    poses = line(np.arange(30) * 0.3)
    saved = mapped(Site(poses, metric=True), range(30)).map()
    later = Site(poses, metric=True, run_id=1)
    later.space = "another model"
    slam = later.feed(Slam(later, SlamSettings()), range(15, 18), first=15)
    slam.load(saved)
    assert at_home(slam)
    atlas = slam.back_end.mapper.atlas
    for number in 15, 17:
        ours, theirs = atlas.pose(Key(1, number))[2], saved.pose(Key(0, number))[2]
        assert np.abs(ours.difference(theirs)).max() < 0.03
    slam.load(saved)
    assert len(atlas.keyframes) == 33


def test_two_maps_of_one_run_id_load_and_merge_where_they_overlap():
    site = Site(line(np.arange(50) * 0.3))
    first = mapped(site, range(30)).map()
    second = site.feed(Slam(site, SlamSettings()), range(22, 50), first=22).map()
    slam = Slam(site, SlamSettings())
    for saved in first, second:
        slam.load(saved)
    found = slam.map()
    assert (len(found.submaps), lengths(found)) == (1, [30, 28])
    poses = dict(pair for keys in found.trajectories() for pair in found.stamped_poses(keys))
    assert site.ate(sorted(poses.items())) < 0.03


def test_a_map_opens_whole_or_not_at_all():
    site = Site(circle(12, laps=0.1))
    saved = mapped(site, range(12)).map()
    large = replace(saved.keyframes[3].snapshot, jpeg=np.zeros(2**20, np.uint8))
    saved.update(3, snapshot=large)
    with pytest.raises(InputError, match="raise map_memory"):
        Slam(site, SlamSettings(map_memory=1)).load(saved)


def test_mapping_and_saving_go_on_while_a_large_map_is_described_again():
    poses = line(np.arange(30) * 0.3)
    saved, later = mapped(Site(poses), range(30)).map(), Site(poses, run_id=1)
    release, threads, updates, started = threading.Event(), TaskThreads(), [], []
    describe, later.space = later.describe, "another model"
    later.describe = lambda snapshot: release.wait(60) and describe(snapshot)
    back_end = BackEnd(
        MapSettings(),
        later,
        updates.append,
        lambda t: started.append(threads.start(t)) or started[-1],
    )
    threads.start(back_end.load(saved)).result(60)
    for star in map(later.star, range(8)):
        threads.owner.submit(back_end.add, star, later.snapshot(star)).result(60)
    assert updates[-1].local_map.keyframes[0].key == Key(1, 7)
    assert lengths(threads.start(back_end.settled()).result(60)) == [30, 8]
    assert (back_end.busy, len(back_end.mapper.atlas.submaps)) == (["describing"], 2)
    release.set()
    for running in started:
        running.result(60)
    threads.stop()
    assert len(back_end.mapper.atlas.submaps) == 1
