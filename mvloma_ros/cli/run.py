"""mvloma run"""

import logging
import signal
import subprocess
import sys
import time
from collections.abc import Sequence

from mvloma_ros.cli.flags import Parser, needing_ros
from mvloma_ros.core.errors import InputError

NODES = ("star_matcher", "tracker", "loop_closure")


def main(words: Sequence[str]) -> None:
    parser = Parser("run")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--slam", action="store_true", help="add the tracker and loop closure")
    which.add_argument("--node", choices=NODES, default=NODES[0], help="start only this one")
    parser.add_argument(
        "--ros-args", nargs="...", default=[], help="such as -p window:=5 -r from:=to"
    )
    arguments = parser.parse_args(words)
    ros_arguments = ["--ros-args", *arguments.ros_args]
    # The node says this itself, in the ROS log.
    for module in "matching.star_matcher", "networks.runtime":
        logging.getLogger(f"mvloma_ros.{module}").setLevel(logging.ERROR)
    if arguments.slam:
        _run_all(ros_arguments)
        return
    with needing_ros():
        from mvloma_ros.ros.process import run_node

        run_node(arguments.node, ros_arguments)


def _run_all(ros_arguments: list[str]) -> None:
    """A process each, as `ros2 launch` would. When one ends, all do."""
    # SIGINT too, since a script's background job starts with it ignored.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.default_int_handler)
    command = [sys.executable, "-m", "mvloma_ros", "run", "--node"]
    children = {name: subprocess.Popen([*command, name, *ros_arguments]) for name in NODES}
    try:
        while not (ended := [name for name in NODES if children[name].poll() is not None]):
            time.sleep(0.1)
    except KeyboardInterrupt:
        ended = []
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        for child in children.values():
            child.terminate()
        for child in children.values():
            child.wait()
    if ended and children[ended[0]].returncode:
        raise InputError(f"{ended[0]} stopped; its own message, above, gives the cause")
