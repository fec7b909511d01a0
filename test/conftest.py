import pytest
from hypothesis import settings
from support import write_folder

from mvloma_ros.cli.main import main
from mvloma_ros.config import Settings
from mvloma_ros.frontend.solver import StarSolver
from mvloma_ros.training.flight import Flight, pose_of

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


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
def solver():
    return StarSolver(Settings())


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
