"""mvloma migrate"""

import shutil
from collections.abc import Sequence
from pathlib import Path

from mvloma_ros.cli.flags import Parser
from mvloma_ros.core.errors import InputError
from mvloma_ros.io.calibration.cameras import read_camera
from mvloma_ros.io.messages.migration import migrate_bag


def main(words: Sequence[str]) -> None:
    parser = Parser("migrate")
    parser.add_argument(
        "bag", type=Path, help="a bag that holds mvloma's topics; it stays as it is"
    )
    parser.add_argument("--output", type=Path, required=True, help="the new bag's folder")
    parser.add_argument(
        "--camera", type=Path, help="the calibration, if the bag lacks mvloma/camera_info"
    )
    arguments = parser.parse_args(words)
    if arguments.output.exists():
        raise InputError(f"{arguments.output} is taken; give --output a new folder's name")
    camera = read_camera(arguments.camera) if arguments.camera else None
    try:
        changed = migrate_bag(arguments.bag, arguments.output, camera)
    except BaseException:
        shutil.rmtree(arguments.output, ignore_errors=True)
        raise
    print(f"{changed} messages rewritten: {arguments.output}")
