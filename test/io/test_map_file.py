import dataclasses
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pycolmap
import pytest
from support import FORMAT_1

from benchmarks.synthetic import Site, line
from mvloma_ros.core.errors import InputError
from mvloma_ros.core.map import OBSERVATION
from mvloma_ros.core.settings import SlamSettings
from mvloma_ros.core.star import Key
from mvloma_ros.io.maps import map_file
from mvloma_ros.io.maps.map_file import read_map, write_map
from mvloma_ros.io.recordings.trajectory import read_trajectory
from mvloma_ros.system import Slam


@pytest.fixture(scope="module")
def saved():
    """Two submaps. The first goes back over its own path, so it has dropped keyframes."""
    site = Site(
        line([*np.arange(12) * 0.3, *np.arange(10, -1, -1) * 0.3, 50, 50.3, 50.6]), density=50
    )
    slam = site.feed(Slam(site, SlamSettings()), range(23))
    found = site.feed(slam, range(23, 26), first=23).map()
    found.update(3, snapshot=None, look_alike=True)
    assert found.anchored and found.lenses
    return found


@pytest.fixture
def path(saved, tmp_path):
    write_map(tmp_path / "site.map", saved)
    return tmp_path / "site.map"


def assert_same(ours, theirs):
    def plain(found):
        rows = [
            [k.observations[name] for name in OBSERVATION.names] for k in found.keyframes.values()
        ]
        keyframes = {n: replace(k, observations=None) for n, k in found.keyframes.items()}
        rest = replace(found, keyframes=keyframes, lenses={}, focal_sigmas={})
        return dataclasses.asdict(rest), rows, [*found.lenses.items(), *found.focal_sigmas.items()]

    np.testing.assert_equal(plain(ours), plain(theirs))


def test_a_map_comes_back_whole(saved, path):
    assert_same(read_map(path), saved)


def test_a_map_of_format_1_opens():
    found = read_map(FORMAT_1 / "site.map")
    assert [(len(found.links[n]), k.rigid) for n, k in found.keyframes.items()] == [(2, True)] * 3
    assert all(len(keyframe.observations) > 20 for keyframe in found.keyframes.values())
    assert found.keyframes[found.numbers[Key(0, 2)]].snapshot.jpeg[:2].tolist() == [0xFF, 0xD8]


KILLED_SAVE = """
import os, signal, sys, numpy
from pathlib import Path
from mvloma_ros.io.maps.map_file import read_map, write_map
saved, write = read_map(Path(sys.argv[1])), numpy.lib.format.write_array
saved.links.clear()
def die_half_way(file, array, **how):
    write(file, array, **how)
    if array.dtype == "float32":
        os.kill(os.getpid(), signal.SIGKILL)
numpy.lib.format.write_array = die_half_way
write_map(Path(sys.argv[1]), saved)
"""


def test_killing_a_save_leaves_the_old_map_whole(saved, path):
    killed = subprocess.run([sys.executable, "-c", KILLED_SAVE, path], check=False)
    assert killed.returncode == -signal.SIGKILL
    assert_same(read_map(path), saved)
    write_map(path, saved)
    assert list(path.parent.iterdir()) == [path]


def test_a_map_never_replaces_another_kind_of_file(saved, tmp_path):
    (tmp_path / "notes").write_text("mine")
    for name, cause in ("notes", "not a map"), ("", "is a folder"), ("no/site.map", "no folder"):
        with pytest.raises(InputError, match=cause):
            write_map(tmp_path / name, saved)
    assert (tmp_path / "notes").read_text() == "mine"


def test_a_damaged_or_newer_map_is_named(saved, path, monkeypatch):
    whole = path.read_bytes()
    middle = len(whole) // 2
    for data in (
        b"",
        b"text",
        whole[:middle],
        whole[:middle] + bytes(range(256)) + whole[middle + 256 :],
    ):
        path.write_bytes(data)
        with pytest.raises(InputError, match="not a whole map"):
            read_map(path)
    with monkeypatch.context() as newer:
        newer.setattr(map_file, "FORMAT_VERSION", 3)
        write_map(path, saved)
    with pytest.raises(InputError, match="format 3; open it with a newer"):
        read_map(path)


def test_the_export_opens_in_pycolmap_and_as_tum(mvloma, refusal, saved, path, tmp_path):
    mvloma("export", path, "--output", tmp_path)
    model = pycolmap.Reconstruction(tmp_path / "sparse")
    model.update_point_3d_errors()
    assert (model.num_reg_images(), model.num_points3D() > 500) == (len(saved.submaps[0]) - 1, True)
    assert model.compute_mean_reprojection_error() < 0.5
    assert all((tmp_path / "images" / image.name).is_file() for image in model.images.values())
    for name, key in ("trajectory.txt", Key(0, 22)), ("trajectory.2.txt", Key(0, 25)):
        _, stamp_ns, pose = saved.pose(key)
        written = read_trajectory(tmp_path / name).world_from_camera(stamp_ns)
        np.testing.assert_allclose(written.difference(pose), 0, atol=1e-6)
    assert "--overwrite" in refusal("export", path, "--output", tmp_path)
