"""mvloma replay"""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

from tqdm import tqdm

from mvloma_ros.cli.flags import Parser, check_free, read_settings
from mvloma_ros.cli.inputs import add_recording_flags, add_truth_flags, open_recording, open_truth
from mvloma_ros.config import Settings
from mvloma_ros.errors import InputError
from mvloma_ros.evaluation.metrics import score
from mvloma_ros.evaluation.pictures import StarPicture
from mvloma_ros.evaluation.report import FILES, write_report
from mvloma_ros.evaluation.results_log import ResultsLog
from mvloma_ros.files import replacing
from mvloma_ros.io.edge_bag import edge_bag_writer
from mvloma_ros.io.recording import readable_frames
from mvloma_ros.io.results import EdgeRecord, edge_lines

logger = logging.getLogger(__name__)


def _parser() -> Parser:
    parser = Parser("replay")
    parser.add_argument("input", type=Path, help="a ROS 2 or ROS 1 bag, or a sequence folder")
    parser.add_output("the folder for edges.jsonl, summary.json and report.html")
    parser.add_argument("--output-bag", type=Path, help="also write the edges to this new bag")
    parser.add_argument("--matches", action="store_true", help="put every match in edges.jsonl")
    add_recording_flags(parser)
    add_truth_flags(parser)
    parser.add_settings(Settings)
    return parser


def main(words: Sequence[str]) -> None:
    arguments = _parser().parse_args(words)
    settings, folder = read_settings(Settings, arguments), arguments.output
    recording = open_recording(arguments.input, arguments, settings.image_type)
    truth = open_truth(arguments, arguments.input)
    check_free(arguments, *(folder / name for name in ("edges.jsonl", *FILES)))
    if arguments.output_bag and (arguments.output_bag.exists() or arguments.output_bag == folder):
        raise InputError(f"{arguments.output_bag} is taken; give --output-bag a new folder's name")
    log = ResultsLog(str(arguments.input), settings.model_dump() | {"depth": arguments.depth})
    frames = readable_frames(recording, log.unreadable)
    first = next(frames)

    from mvloma_ros.frontend.pipeline import FrontEnd
    from mvloma_ros.frontend.solver import StarSolver

    front_end = FrontEnd(StarSolver(settings))
    log.runtime, log.counts = str(front_end.solver.matcher.runtime), front_end.counts
    folder.mkdir(parents=True, exist_ok=True)
    stopped: BaseException | None = None
    with ExitStack() as stack:
        lines = stack.enter_context(
            stack.enter_context(replacing(folder / "edges.jsonl")).open("w")
        )
        to_bag = arguments.output_bag and stack.enter_context(edge_bag_writer(arguments.output_bag))
        progress = tqdm(chain([first], frames), total=len(recording), unit="frame", disable=None)
        try:
            for star in filter(None, map(front_end.process, progress)):
                lines.writelines(edge_lines(star, arguments.matches))
                records = (EdgeRecord.of(star, edge) for edge in star.edges)
                log.add_star(records, star.times, StarPicture.of(star))
                if to_bag:
                    to_bag(star)
        except (KeyboardInterrupt, InputError) as error:
            if not log.records:
                raise
            stopped, log.partial = error, True
    log.score = score(log.records, truth) if truth else None
    write_report(log, folder)
    _print_outcome(log, folder, had_truth=truth is not None)
    if stopped:
        raise stopped


def _print_outcome(log: ResultsLog, folder: Path, had_truth: bool) -> None:
    if log.unreadable:
        cause = log.unreadable.most_common(1)[0][0]
        logger.warning("Left out %d unreadable frames, such as: %s", log.unreadable.total(), cause)
    counts = log.counts
    if counts["out_of_order"]:
        logger.warning("Left out %d frames whose stamps did not advance", counts["out_of_order"])
    print(f"{counts['frames']} frames, {counts['keyframes']} keyframes, {len(log.records)} edges")
    if had_truth and log.records:
        print(log.score or "The ground truth covers no edge; is it on the camera's clock?")
    print(f"{'Partial report' if log.partial else 'Report'}: {folder / 'report.html'}")
