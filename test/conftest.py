import os
import subprocess
from dataclasses import replace
from importlib.metadata import PackageNotFoundError
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings
from support import sequence, unavailable, write_folder

from benchmarks.isolation import isolated
from benchmarks.peer_weights import link_weights
from benchmarks.worlds import corridor
from mvloma_ros.cli.main import main
from mvloma_ros.core.settings import Settings
from mvloma_ros.frontend.solver import StarSolver
from mvloma_ros.io.recordings.dataset import DatasetRecording
from mvloma_ros.io.recordings.layouts.tum import Tum
from mvloma_ros.io.recordings.trajectory import read_trajectory
from mvloma_ros.simulation.flight import Flight, pose_of

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")
SLOWEST = "test_accuracy", "test_replay", "test_node", "test_loop", "test_navigation", "test_slam"


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that the workers end together."""
    ranks = {name: rank for rank, name in enumerate(SLOWEST)}
    items.sort(key=lambda item: ranks.get(item.path.stem, len(ranks)))


@pytest.fixture(scope="session")
def flight():
    return Flight(seed=23)


@pytest.fixture(scope="session")
def poses(flight):
    """world_from_camera of each of `frames`."""
    return [pose_of(view) for view in flight.path(10)]


@pytest.fixture(scope="session")
def frames(flight):
    """A rendered sequence, with depth."""
    return list(flight.frames(flight.path(10), depth=True))


@pytest.fixture(scope="session")
def folder(tmp_path_factory, frames, poses):
    path = tmp_path_factory.mktemp("sequence")
    write_folder(path, frames, poses)
    return path


@pytest.fixture(scope="session")
def tour(tmp_path_factory):
    """A rendered walk of six metres, whose ends show nothing in common. It has depth."""
    world = corridor(1, seed=3, bay_length=12)
    world = replace(world, views=world.views[:32:2])
    frames, poses = world.frames(depth=True, compiled=False), list(map(pose_of, world.views))
    folder = tmp_path_factory.mktemp("tour")
    write_folder(folder, frames, poses)
    return SimpleNamespace(folder=folder, frames=frames, poses=poses)


@pytest.fixture(scope="session")
def desk():
    """Five seconds of a real RGB-D camera."""
    source = sequence("tum_fr1_xyz")
    entries, truth = DatasetRecording(Tum(source), depth=True), read_trajectory(source)
    frames = [entry.load() for entry in islice(entries, 25)]
    poses = [truth.world_from_camera(frame.stamp_ns) for frame in frames]
    return SimpleNamespace(frames=frames, poses=poses)


@pytest.fixture(scope="session")
def solver():
    return StarSolver(Settings())


@pytest.fixture(scope="session")
def offline():
    """Runs Python in a network namespace with only loopback."""
    if subprocess.run(isolated("-c", ""), check=False).returncode:
        allowed = not subprocess.run([*isolated()[:2], "true"], check=False).returncode
        unavailable("needs iproute2 and the right to make a network namespace", allowed)

    def run(*words):
        local = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "GLOO_SOCKET_IFNAME": "lo"}
        local["ROS_PYTHON_CHECK_FIELDS"] = "1"  # Humble's messages always check their fields' types
        paths = str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")  # for `benchmarks`
        local["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        return subprocess.run(
            isolated(*words),
            env=os.environ | local,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )

    return run


@pytest.fixture(scope="session")
def public_weights(tmp_path_factory):
    """A weights folder with the real XFeat and ALIKED files, which `make peers` installs."""
    try:
        return link_weights(tmp_path_factory.mktemp("public"))
    except PackageNotFoundError:
        unavailable("needs `make peers`")


@pytest.fixture
def mvloma(capsys):
    """Runs a command, which must succeed, and returns what it printed."""

    def run(*words):
        assert main([str(word) for word in words]) == 0, capsys.readouterr().err
        return capsys.readouterr().out

    return run


@pytest.fixture
def refusal(capsys):
    """Runs a command, which must fail with one line, and returns that line."""

    def run(*words):
        assert main([str(word) for word in words]) == 2
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return run
