"""mvloma doctor. Most imports wait, so that a broken library is a finding, not a traceback."""

import argparse
import logging
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path, PurePosixPath

from mvloma_ros.checks.findings import Finding, Level, problem, refusal
from mvloma_ros.core.errors import InputError
from mvloma_ros.doctor.install import check_libraries, check_ros

_MAX_SECONDS = 600


def main(words: Sequence[str]) -> None:
    problems = 0
    for finding in _findings(words):
        print(finding, flush=True)
        problems += finding.level is Level.PROBLEM
    if problems:
        raise InputError(f"{problems} problem{'s' * (problems > 1)}; each line above names its fix")


def _findings(words: Sequence[str]) -> Iterator[Finding]:
    try:
        arguments = _parse(words)
    except ImportError as error:
        yield from check_libraries()
        yield _stopped(error)
        return
    try:
        yield from _check_all(arguments)
    except ImportError as error:
        yield _stopped(error)


def _stopped(error: ImportError) -> Finding:
    return problem("install", f"the other checks cannot run ({error}); repair the install first")


def _parse(words: Sequence[str]) -> argparse.Namespace:
    from mvloma_ros.cli.flags import Parser, read_settings
    from mvloma_ros.cli.inputs import add_recording_flags
    from mvloma_ros.core.settings import Settings

    parser = Parser("doctor")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("input", nargs="?", type=Path, help="a recording, as replay takes")
    source.add_argument("--live", action="store_true", help="check the camera's topics")
    parser.add_argument("--seconds", type=float, default=5, help="how long to listen. Default: 5.")
    add_recording_flags(parser)
    parser.add_settings(Settings)
    arguments = parser.parse_args(words)
    if not 0 < arguments.seconds <= _MAX_SECONDS:
        parser.error(f"--seconds must be above 0 and at most {_MAX_SECONDS}")
    arguments.depth = arguments.depth or bool(arguments.depth_topic)
    about_input = arguments.camera, arguments.depth, arguments.image_topic, arguments.info_topic
    if any(about_input) and not (arguments.input or arguments.live):
        parser.error("the input flags need a recording, or --live")
    arguments.settings = read_settings(Settings, arguments)
    return arguments


def _check_all(arguments: argparse.Namespace) -> Iterator[Finding]:
    yield from check_libraries()
    yield (ros := check_ros(needed=arguments.live))

    from mvloma_ros.cli.inputs import open_recording
    from mvloma_ros.doctor.frames import check_recording
    from mvloma_ros.doctor.model import check_model

    # The device has a line of its own.
    logger = logging.getLogger("mvloma_ros.matching.star_matcher")
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        yield from check_model(arguments.settings)
        if arguments.input:
            open_it = partial(open_recording, arguments.input, arguments, arguments.settings)
            yield from check_recording(open_it, arguments.settings)
        elif arguments.live and ros.level is Level.OK:
            yield from _check_topics(arguments)
    except InputError as error:
        yield refusal("input", error)
    finally:
        logger.setLevel(level)


def _check_topics(arguments: argparse.Namespace) -> Iterator[Finding]:
    from mvloma_ros.cli.flags import read_settings
    from mvloma_ros.core.settings import NodeSettings
    from mvloma_ros.doctor.topics import check_live
    from mvloma_ros.io.calibration.cameras import is_rectified, read_camera
    from mvloma_ros.io.recordings.assembly import FrameAssembler
    from mvloma_ros.ros.probe import listen

    node = read_settings(NodeSettings, arguments)
    image = arguments.image_topic or "/camera/image_raw"
    rectified, topics = is_rectified(arguments.settings.image_type, image), {"image": image}
    file = arguments.camera or node.camera_file
    camera = read_camera(Path(file).expanduser(), rectified, image) if file else None
    if camera is None:
        beside = PurePosixPath(image.removesuffix("/compressed")).parent / "camera_info"
        topics["camera_info"] = arguments.info_topic or str(beside)
    if arguments.depth or node.depth:
        topics["depth"] = arguments.depth_topic or "/camera/depth/image_raw"
    assembler = FrameAssembler(rectified, camera, "depth" in topics, node.depth_scale)
    hearing = listen(topics, assembler, node.reliability, arguments.seconds)
    yield from check_live(hearing, node)
