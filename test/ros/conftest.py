import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

UNSHARE = ["unshare", "-n" if os.geteuid() == 0 else "-rn"]


@pytest.fixture(scope="session")
def isolated(solver):
    """Runs Python in a network namespace with only loopback. `solver` has fetched the backbone."""
    if not (find_spec("rclpy") and find_spec("mvloma_msgs")):
        pytest.skip("needs rclpy and mvloma_msgs")
    ip = shutil.which("ip", path=f"{os.environ['PATH']}:/usr/sbin")
    if not ip or subprocess.run([*UNSHARE, "true"], check=False).returncode:
        pytest.skip("needs iproute2 and the right to make a network namespace")

    def run(*words):
        command = [*UNSHARE, "sh", "-c", f'{ip} link set lo up && exec "$@"', "sh", sys.executable]
        return subprocess.run(
            [*command, *map(str, words)],
            env=os.environ | {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"},
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )

    return run
