import json
from pathlib import Path

import pytest
from support import ros_module


@pytest.fixture(scope="session")
def isolated(offline, solver):
    """`solver` has fetched the backbone."""
    for name in "rclpy", "mvloma_msgs":
        ros_module(name)
    return offline


@pytest.fixture(scope="session")
def scripted(isolated, tmp_path_factory):
    """Runs a script of this folder, and returns what it saved, with the nodes' `log`."""

    def run(name, *words):
        output = tmp_path_factory.mktemp("script") / "found.json"
        result = isolated(Path(__file__).with_name(name), *words, output)
        assert result.returncode == 0, result.stderr
        assert "Traceback" not in result.stderr
        return json.loads(output.read_text()) | {"log": result.stderr}

    return run
