"""mvloma match"""

import argparse
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from tqdm import tqdm

from mvloma_ros.checks.findings import log_findings
from mvloma_ros.checks.monitor import StreamMonitor
from mvloma_ros.cli.flags import Parser, check_free, read_settings
from mvloma_ros.cli.inputs import add_recording_flags, open_recording
from mvloma_ros.core.errors import InputError
from mvloma_ros.core.files import replacing
from mvloma_ros.core.frame import Frame
from mvloma_ros.core.settings import Settings
from mvloma_ros.io.calibration.cameras import is_rectified, read_camera
from mvloma_ros.io.images.decoding import read_image
from mvloma_ros.io.messages.edge_lines import edge_lines
from mvloma_ros.io.recordings.decoder import FrameDecoder
from mvloma_ros.io.recordings.stars_file import read_stars


def _parser() -> Parser:
    parser = Parser("match")
    parser.add_argument(
        "inputs",
        nargs="+",
        type=Path,
        help="a bag, a folder or a video; or a centre image and then its neighbours",
    )
    parser.add_argument("--stars", type=Path, help="a centre and its neighbours on each line")
    parser.add_output("the file of edges, one a line; its settings are saved beside it")
    parser.add_argument("--matches", action="store_true", help="put every match in the output")
    add_recording_flags(parser)
    parser.add_settings(Settings)
    return parser


def main(words: Sequence[str]) -> None:
    arguments = _parser().parse_intermixed_args(words)
    settings, output = read_settings(Settings, arguments), arguments.output
    read = _from_recording if len(arguments.inputs) == 1 else _from_images
    frames, stars = read(arguments, settings)
    check_free(arguments, output)

    from mvloma_ros.frontend.given_stars import solve_given
    from mvloma_ros.frontend.solver import StarSolver

    monitor = StreamMonitor(settings)
    solved = solve_given(StarSolver(settings), monitor, frames, stars)
    statuses: Counter[str] = Counter()
    output.parent.mkdir(parents=True, exist_ok=True)
    with replacing(output) as scratch, scratch.open("w") as lines:
        for star in tqdm(solved, total=len(stars), unit="star", disable=None):
            lines.writelines(edge_lines(star, arguments.matches))
            statuses.update(edge.estimate.status.value for edge in star.edges)
    saved = json.dumps({"format_version": 1, "settings": settings.model_dump()}, indent=2)
    output.with_name(f"{output.name}.settings.json").write_text(saved + "\n")
    log_findings([*monitor.remarks(), *monitor.faults()])
    print(f"{output}: {', '.join(f'{count} {status}' for status, count in statuses.items())}")


def _from_recording(
    arguments: argparse.Namespace, settings: Settings
) -> tuple[Iterable[tuple[int, Frame]], list[list[int]]]:
    recording = open_recording(arguments.inputs[0], arguments, settings)
    if not arguments.stars:
        raise InputError("give --stars FILE, with a centre and its neighbours on each line")
    stars = read_stars(arguments.stars, recording)
    wanted = {place for star in stars for place in star}
    return ((place, e.load()) for place, e in enumerate(recording) if place in wanted), stars


def _from_images(
    arguments: argparse.Namespace, settings: Settings
) -> tuple[Iterable[tuple[int, Frame]], list[list[int]]]:
    """Images have no times, so their stamps are their places on the command line."""
    if arguments.stars or arguments.depth:
        raise InputError("--stars and --depth go with one recording, not with images")
    if not arguments.camera:
        for path in arguments.inputs:
            read_image(path)  # a path that is no image is the likelier mistake
        raise InputError("poses need a calibration; give one with --camera camera.yaml")
    camera = read_camera(arguments.camera, is_rectified(settings.image_type, ""))
    decoder = FrameDecoder()
    frames = [
        decoder.from_file(n, path, camera, str(path)) for n, path in enumerate(arguments.inputs)
    ]
    return enumerate(frames), [list(range(len(frames)))]
