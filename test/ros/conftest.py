from importlib.util import find_spec

import pytest


@pytest.fixture(scope="session")
def isolated(offline, solver):
    """`solver` has fetched the backbone."""
    if not (find_spec("rclpy") and find_spec("mvloma_msgs")):
        pytest.skip("needs rclpy and mvloma_msgs")
    return offline
