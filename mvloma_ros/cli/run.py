"""mvloma run"""

import logging
from collections.abc import Sequence

from mvloma_ros.cli.flags import Parser, needing_ros


def main(words: Sequence[str]) -> None:
    parser = Parser("run")
    parser.add_argument(
        "--ros-args", nargs="...", default=[], help="such as -p window:=5 -r from:=to"
    )
    ros_arguments = parser.parse_args(words).ros_args
    # The node says this itself, in the ROS log.
    logging.getLogger("mvloma_ros.models.star_matcher").setLevel(logging.WARNING)
    with needing_ros():
        from mvloma_ros.ros.star_matcher import run
    run(["--ros-args", *ros_arguments])
