"""The map of landmarks, on made-up stars."""

import threading
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.synthetic import CAMERA, Site, circle, line, pose
from mvloma_ros import system
from mvloma_ros.checks.lens import LensCorrection
from mvloma_ros.core.estimate import Status
from mvloma_ros.core.map import joined
from mvloma_ros.core.settings import MapSettings, SlamSettings
from mvloma_ros.core.tasks import TaskThreads
from mvloma_ros.mapping import adjustment, global_adjustment
from mvloma_ros.system import BackEnd, Slam


def mapped(site):
    return site.feed(Slam(site, SlamSettings()), range(len(site.poses)))


def swaying(count):
    """Along a wall, looking about, so that the motion shows the lens."""
    return [
        at @ pose([12 * np.sin(0.5 * n), 20 * np.sin(0.3 * n), 5 * np.cos(0.4 * n)], [0, 0, 0])
        for n, at in enumerate(line(np.arange(count) * 0.2))
    ]


@pytest.mark.parametrize("metric", [False, True])
def test_landmarks_outlive_the_window_and_lie_on_the_scene(metric):
    site, updates = Site(swaying(30), metric), []
    back_end = BackEnd(MapSettings(), site, updates.append)
    for number in range(30):
        back_end.add(star := site.star(number), site.snapshot(star))
    atlas, local = back_end.mapper.atlas, updates[-1].local_map
    rows = joined([keyframe.observations for keyframe in atlas.keyframes.values()])
    assert np.median(np.bincount(rows["landmark"])) > 6  # a star has four views
    assert site.map_ate(atlas) < 0.01
    newest = local.keyframes[0]
    points = newest.world_from_camera.inverse().apply(local.positions)
    assert np.abs(CAMERA.project(points) - local.pixels).max() < 2
    nearest = np.linalg.norm(local.pixels[:, None] - star.center.keypoints, axis=2).argmin(1)
    ratios = points[:, 2] * star.center.inverse_depths[nearest]
    assert np.median(np.abs(ratios / (1 if metric else np.median(ratios)) - 1)) < 0.01
    assert len(local.landmarks) > 100


def test_it_suggests_old_keyframes_that_overlap_and_no_others():
    site, updates = Site(line([*np.arange(40) * 0.3, *np.arange(38, 25, -1) * 0.3])), []
    back_end = BackEnd(MapSettings(), site, updates.append)
    for number in range(53):
        back_end.add(star := site.star(number), site.snapshot(star))
    ids = [snapshot.keyframe.key.id for snapshot in updates[-1].suggested]
    assert (len(ids) >= 4, ids[0] < 26, max(ids) < 50) == (True, True, True)
    assert all(abs(site.poses[n].translation[0] - 7.8) < 3.5 for n in ids)


def test_laps_of_one_room_add_neither_keyframes_nor_many_landmarks():
    lap = circle(40, radius=0.5)
    site = Site(circle(163, laps=4, radius=0.5), scene=lap, density=30)
    slam = site.feed(Slam(site, SlamSettings()), range(44))
    first = slam.map()
    found = site.feed(slam, range(44, 163)).map()
    assert len(found.keyframes) <= 1.3 * len(first.keyframes)
    before, after = (sum(len(k.observations) for k in m.keyframes.values()) for m in (first, found))
    assert after < 1.5 * before
    assert len(found.trajectories()[0]) == 163
    assert site.map_ate(found) < 0.005
    rows = joined([keyframe.observations for keyframe in found.keyframes.values()])
    assert set(rows["host"].tolist()) <= found.keyframes.keys()


@pytest.mark.parametrize(
    ("error", "wrong"),
    [([0] * 6, False), ([0.05, 0, 0, 0, 0, 0], True), ([-0.05, 0.02, 0, 0, 0, 0], True)],
)
def test_the_lens_is_refined_and_a_wrong_one_is_named(error, wrong):
    site = Site(swaying(50), lens=CAMERA.corrected(error), density=20)
    found = mapped(site).map()
    lens = found.lenses[site.lens]
    assert LensCorrection(CAMERA, lens).shift < 1
    assert lens.fx == pytest.approx(CAMERA.fx, rel=0.005)
    assert bool(LensCorrection.of(found, site.lens).findings()) == wrong
    assert site.map_ate(found) < 0.005


def test_a_keyframe_that_its_observations_do_not_support_stays_where_it_is():
    atlas = mapped(Site(swaying(12))).back_end.mapper.atlas
    keyframe = atlas.keyframes[11]
    off = keyframe.world_from_camera @ pose([0, 0, 0], [0, 0, 0.3 * keyframe.depth])
    atlas.update(11, world_from_camera=off)
    window = adjustment.Adjustment(atlas, range(6, 12))
    window.run(2, 4)
    window.store()
    moved = atlas.keyframes[11].world_from_camera.difference(off)
    assert np.abs(moved).max() < 1e-5


def test_a_motion_that_cannot_show_the_focal_length_leaves_it():
    site = Site(line(np.arange(30) * 0.3))
    lens = LensCorrection.of(mapped(site).map(), CAMERA)
    assert (abs(lens.focal_percent) < 0.3, lens.focal_sigma > 0.02) == (True, True)
    assert not replace(lens, refined=CAMERA.corrected([0.03, 0, 0, 0, 0, 0])).findings()


def test_a_large_map_is_adjusted_in_sparse_pieces_to_the_same_end(monkeypatch):
    site = Site(swaying(40))
    atlas, rng = mapped(site).back_end.mapper.atlas, np.random.default_rng(0)
    for number, keyframe in atlas.keyframes.items():
        nudge = pose(rng.normal(0, 0.1, 3), rng.normal(0, 0.003 * keyframe.depth, 3))
        atlas.update(number, world_from_camera=keyframe.world_from_camera @ nudge)
    dense = global_adjustment.adjusted(atlas, [0], 8)
    monkeypatch.setattr(adjustment, "_DENSE", 0)
    monkeypatch.setattr(adjustment, "_BATCH", 500)
    sparse = global_adjustment.adjusted(atlas, [0], 8)
    monkeypatch.setattr(global_adjustment, "_PIECE", 25)
    pieces = global_adjustment.adjusted(atlas, [0], 8)
    before, *after = map(site.map_ate, (atlas, dense, sparse, pieces))
    assert after[1] == pytest.approx(after[0], rel=0.02)
    assert (after[0] < before / 4, after[2] < before / 2) == (True, True)


def test_poses_go_on_during_a_global_adjustment_and_take_up_its_lens(monkeypatch):
    site = Site(swaying(50), lens=CAMERA.corrected([0.04, 0, 0, 0, 0, 0]), density=20)
    release, threads, updates, started = threading.Event(), TaskThreads(), [], []
    monkeypatch.setattr(
        system, "adjusted", lambda *a: release.wait(60) and global_adjustment.adjusted(*a)
    )

    def start(task):
        started.append(threads.start(task))
        return started[-1]

    back_end = BackEnd(MapSettings(loop_interval=1000), site, updates.append, start)

    def add(numbers):
        for star in map(site.star, numbers):
            threads.owner.submit(back_end.add, star, site.snapshot(star)).result()

    add(range(24))
    assert (back_end.busy, updates[-1].local_map.keyframes[0].key.id) == (["adjusting"], 23)
    release.set()
    for running in started:
        running.result(60)
    assert updates[-1].local_map.revision > updates[-2].local_map.revision
    assert updates[-1].local_map.lens.fx == pytest.approx(CAMERA.fx, rel=0.015)
    add(range(24, 50))
    found = threads.start(back_end.settled()).result(60)
    threads.stop()
    assert site.map_ate(found) < 0.005


@pytest.mark.parametrize(("status", "submaps"), [(Status.OK, 1), (Status.AMBIGUOUS, 2)])
def test_only_a_sure_edge_joins_across_a_blind_stretch(status, submaps):
    site = Site(line(np.arange(8) * 0.3))
    slam = site.feed(Slam(site, SlamSettings(loop_inliers=5000)), range(7))
    site.seeing_since = 7
    slam.add(site.star(7, status=status))
    assert len(slam.back_end.mapper.atlas.submaps) == submaps


def test_depth_that_starts_late_makes_the_whole_map_metric():
    poses = line(np.arange(20) * 0.3)
    without, with_depth = Site(poses), Site(poses, metric=True)
    slam = Slam(with_depth, SlamSettings())
    fixes = []
    for number in range(20):
        slam.add((without if number < 10 else with_depth).star(number))
        fixes.append(slam.tracker.fix)
    found = slam.map()
    assert (found.metric, fixes[9].metric, fixes[10].metric) == ({0}, False, True)
    assert with_depth.map_ate(found) < 0.01
    odometry = [(f.stamp_ns, f.pose) for f in fixes[10:]]
    assert with_depth.ate(odometry) < 0.02


def test_wrong_matches_and_a_wrong_edge_do_not_bend_the_map():
    site, rng = Site(swaying(25)), np.random.default_rng(0)
    slam = Slam(site, SlamSettings())
    for star in map(site.star, range(25)):
        for edge in star.edges:
            edge.matches.neighbor_pixels[::10] += rng.normal(0, 10, 2).astype(np.float32)
        if star.center.key.id == 12:
            edge = star.edges[0]
            wrong = pose([0, 25, 0], [0.5, 0.2, 0]) @ edge.estimate.neighbor_from_center
            star.edges[0] = replace(
                edge, estimate=replace(edge.estimate, neighbor_from_center=wrong)
            )
        slam.add(star)
    assert site.map_ate(slam.map()) < 0.01


@pytest.mark.parametrize("metric", [False, True])
def test_it_maps_from_edges_alone_though_some_are_lost(metric):
    site = Site(swaying(20), metric)
    back_end = BackEnd(MapSettings(), site, lambda _: None)
    for number in set(range(1, 20)) - {7, 8, 12}:
        back_end.add(site.star(number), None)
    atlas = back_end.mapper.atlas
    assert [key.id for key in atlas.trajectories()[0]] == sorted(set(range(20)) - {7, 8, 12})
    assert site.map_ate(atlas) < 0.01
