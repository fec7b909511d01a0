import numpy as np
import pytest
from synthetic import Site, circle, line

from mvloma_ros.backend.loop_closer import LoopCloser
from mvloma_ros.core.errors import InputError
from mvloma_ros.core.published import Key
from mvloma_ros.core.settings import MapSettings


def closer(**settings):
    return LoopCloser(MapSettings(**settings))


@pytest.mark.parametrize("metric", [False, True])
def test_closing_a_loop_takes_out_the_drift(metric):
    drifted, closed = (Site(circle(110, laps=1.1), metric, noise=0.006) for _ in range(2))
    before, after = (
        drifted.feed(closer(), range(110), search=False),
        closed.feed(closer(), range(110)),
    )
    assert after.loops
    assert all(link.center.id - link.neighbor.id > 85 for link in after.loops)
    assert closed.map_ate(after) < drifted.map_ate(before)
    # Keyframe 100 is where the first was.
    gaps = [
        np.linalg.norm(nodes[Key(0, 100)].part_from_camera.translation)
        for nodes in (before.map().nodes, after.map().nodes)
    ]
    assert gaps[1] < gaps[0] / 3
    assert not metric or {node.unit for node in after.map().nodes.values()} == {1}


def test_look_alike_places_make_no_loop_and_the_true_one_does():
    site = Site(line([*np.arange(60) * 0.3, *np.arange(58, 30, -1) * 0.3]), period=6)
    done = site.feed(closer(), range(len(site.poses)))
    assert done.map().look_alikes
    assert done.loops
    for link in done.loops:
        assert (
            abs(site.poses[link.center.id].translation - site.poses[link.neighbor.id].translation)[
                0
            ]
            < 3
        )
    assert site.map_ate(done) < 0.1


def test_among_look_alikes_a_blind_camera_stays_lost():
    """It moves one period in the dark, so that even the window's edges say it has not moved."""
    site = Site(line([*np.arange(45) * 0.3, *np.arange(65, 75) * 0.3]), period=6)
    done = site.feed(closer(), range(45))
    for number in range(45, 55):
        done.add(site.star(number), site.snapshot(number, seeing_since=45))
        done.search(Key(0, number), site)
    assert [len(keys) for keys in done.map().trajectories()] == [45, 10]
    assert not done.is_home(done.graph.nodes[Key(0, 54)].part)


def test_after_a_loss_it_rejoins_in_the_first_frame_and_scale():
    site = Site(line([*np.arange(30) * 0.3, *np.arange(3, 12) * 0.3 + 0.1]))
    done = site.feed(closer(), range(30))
    origin = done.graph.nodes[Key(0, 0)].part_from_camera
    site.feed(done, range(30, 39), first=30)
    assert [len(keys) for keys in done.map().trajectories()] == [39]
    assert site.map_ate(done) < 0.05
    np.testing.assert_allclose(
        done.graph.nodes[Key(0, 0)].part_from_camera.difference(origin), 0, atol=1e-4
    )


def test_at_its_memory_bound_the_map_thins_evenly_and_still_closes_the_loop():
    site = Site(circle(110, laps=1.1))
    done = site.feed(closer(map_memory=1), range(110))
    kept = [key.id for key in done.places.snapshots]
    assert done.places.bytes <= 2**20
    assert (len(done.graph.nodes), len(kept) < 60, np.diff(kept).max() <= 4) == (110, True, True)
    assert done.loops


def test_a_map_of_another_model_is_described_again_and_joins_what_was_there():
    poses = line(np.arange(30) * 0.3)
    mapped, later = Site(poses, metric=True), Site(poses, metric=True)
    saved = mapped.feed(closer(), range(30)).map()
    later.run_id, later.space = 1, "another model"
    done = later.feed(closer(), range(15, 18), first=15)
    done.load(saved)
    assert not done.is_home(done.graph.nodes[Key(1, 17)].part)
    assert done.search(Key(1, 17), later)
    for number in 15, 17:
        ours, theirs = done.graph.nodes[Key(1, number)], saved.nodes[Key(0, number)]
        assert done.is_home(ours.part)
        assert np.abs(ours.part_from_camera.difference(theirs.part_from_camera)).max() < 0.03
    with pytest.raises(InputError, match="here already"):
        done.load(saved)


def test_a_map_opens_whole_or_not_at_all():
    saved = Site(circle(110)).feed(closer(), range(110), search=False).map()
    with pytest.raises(InputError, match="raise map_memory"):
        closer(map_memory=1).load(saved)
