"""mvloma replay"""

import argparse
import logging
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import Any

from tqdm import tqdm

from mvloma_ros.cli.flags import Parser, check_free, read_settings
from mvloma_ros.cli.inputs import add_recording_flags, add_truth_flags, open_recording, open_truth
from mvloma_ros.cli.interrupts import DeferredInterrupt
from mvloma_ros.config import ReplaySettings
from mvloma_ros.errors import InputError
from mvloma_ros.evaluation.metrics import score
from mvloma_ros.evaluation.pictures import StarPicture
from mvloma_ros.evaluation.report import FILES, write_report, write_summary
from mvloma_ros.evaluation.results_log import ResultsLog
from mvloma_ros.io.edge_bag import edge_bag_writer
from mvloma_ros.io.export import trajectory_files, write_trajectories
from mvloma_ros.io.map_file import check_replaceable, read_map, write_map
from mvloma_ros.io.recording import readable_frames
from mvloma_ros.io.results import EdgeRecord, edge_lines

logger = logging.getLogger(__name__)


def _parser() -> Parser:
    parser = Parser("replay")
    parser.add_argument("input", type=Path, help="a bag, a sequence or image folder, or a video")
    parser.add_output("the folder for edges.jsonl, trajectory.txt, summary.json and report.html")
    parser.add_argument("--output-bag", type=Path, help="also write the edges to this new bag")
    parser.add_argument("--matches", action="store_true", help="put every match in edges.jsonl")
    parser.add_argument("--no-slam", action="store_true", help="edges only: no trajectory or map")
    parser.add_argument("--load-map", type=Path, help="relocalise in this map, and extend it")
    parser.add_argument("--save-map", type=Path, help="write the map to this file at the end")
    add_recording_flags(parser)
    add_truth_flags(parser)
    parser.add_settings(ReplaySettings)
    return parser


def main(words: Sequence[str]) -> None:
    arguments = _parser().parse_args(words)
    settings, folder = read_settings(ReplaySettings, arguments), arguments.output
    recording = open_recording(arguments.input, arguments, settings.image_type)
    truth = open_truth(arguments, arguments.input)
    outputs = [folder / name for name in ("edges.jsonl", *FILES)] + trajectory_files(folder)
    _check_outputs(arguments, outputs)
    start = read_map(arguments.load_map) if arguments.load_map else None
    log = ResultsLog(str(arguments.input), settings.model_dump() | {"depth": arguments.depth})
    frames = readable_frames(recording, log.unreadable)
    first = next(frames)

    from mvloma_ros.evaluation.slam import Slam
    from mvloma_ros.frontend.pipeline import FrontEnd
    from mvloma_ros.frontend.recall import Recall
    from mvloma_ros.frontend.solver import StarSolver

    run_id = 1 + max(start.nodes).run_id if start and start.nodes else 0
    front_end = FrontEnd(StarSolver(settings), run_id)
    slam = None if arguments.no_slam else Slam(Recall(front_end), settings, start)
    log.runtime, log.counts, log.truth = (
        str(front_end.solver.matcher.runtime),
        front_end.counts,
        truth,
    )
    progress = tqdm(chain([first], frames), total=len(recording), unit="frame", disable=None)
    stars = front_end.stars(progress, to_the_end=True)
    # Earlier results stay until a keyframe has shown that the settings work.
    stars = chain(list(islice(stars, 1)), stars)

    folder.mkdir(parents=True, exist_ok=True)
    log.partial = True
    write_summary(log, folder)  # what a killed process leaves
    for path in set(outputs) - {folder / "summary.json"}:
        path.unlink(missing_ok=True)
    stopped: BaseException | None = None
    with DeferredInterrupt() as interrupt, ExitStack() as stack:
        lines = stack.enter_context((folder / "edges.jsonl").open("w"))
        to_bag = arguments.output_bag and stack.enter_context(edge_bag_writer(arguments.output_bag))
        try:
            for star in stars:
                with interrupt.deferred():
                    if star.edges:
                        lines.write("".join(edge_lines(star, arguments.matches)))
                        lines.flush()
                        records = (EdgeRecord.of(star, edge) for edge in star.edges)
                        log.add_star(records, star.times, StarPicture.of(star))
                    if star.edges and to_bag:
                        to_bag(star)
                    if slam:
                        slam.add(star)
            log.partial = False
        except (KeyboardInterrupt, InputError) as error:
            stopped = error
    log.score = score(log.records, truth) if truth else None
    if slam:
        log.outcome = slam.outcome()
        write_trajectories(folder, log.outcome.parts)
    write_report(log, folder)
    if slam and arguments.save_map and slam.closer.graph.nodes:
        # Half a run must not take the place of a whole map, unless it holds that map too.
        kept = stopped and arguments.save_map.exists() and arguments.save_map != arguments.load_map
        path = folder / "partial.map" if kept else arguments.save_map
        write_map(path, slam.closer.map())
        print(f"Map: {path}")
    _print_outcome(log, folder)
    if stopped:
        raise stopped


def _check_outputs(arguments: argparse.Namespace, outputs: list[Path]) -> None:
    check_free(arguments, *outputs)
    bag, saved = arguments.output_bag, arguments.save_map
    if bag and (bag.exists() or bag == arguments.output):
        raise InputError(f"{bag} is taken; give --output-bag a new folder's name")
    if arguments.no_slam and (saved or arguments.load_map):
        raise InputError("--no-slam makes no map; drop it, or --load-map and --save-map")
    if saved and saved.exists() and not arguments.overwrite:
        raise InputError(f"{saved} exists; choose another --save-map, or add --overwrite")
    if saved in outputs:
        raise InputError(f"{saved} is one of replay's own files; choose another --save-map")
    if saved and (saved.parent.exists() or saved.parent != arguments.output):
        check_replaceable(saved)


def _print_outcome(log: ResultsLog, folder: Path) -> None:
    if log.unreadable:
        cause = log.unreadable.most_common(1)[0][0]
        logger.warning("Left out %d unreadable frames, such as: %s", log.unreadable.total(), cause)
    counts = log.counts
    if counts["out_of_order"]:
        logger.warning("Left out %d frames whose stamps did not advance", counts["out_of_order"])
    print(f"{counts['frames']} frames, {counts['keyframes']} keyframes, {len(log.records)} edges")
    if log.truth and log.records:
        print(log.score or "The ground truth covers no edge; is it on the camera's clock?")
    if log.outcome:
        print(_describe(log.outcome.summary(log.truth)))
    print(f"{'Partial report' if log.partial else 'Report'}: {folder / 'report.html'}")


def _describe(path: dict[str, Any]) -> str:
    facts = [f"{path['poses']} poses", "in metres" if path["metric"] else "unscaled"]
    facts.append(f"{path['loop_edges']} loop edges")
    if path["parts"] > 1:
        facts.append(f"the longest of {path['parts']} unconnected parts")
    if path["relocalised"] is not None:
        facts.append("in the loaded map" if path["relocalised"] else "NOT found in the loaded map")
    if path["ate"] is not None:
        facts.append(f"ATE {path['ate']:.3f} m over {path['length']:.1f} m")
    return f"Trajectory: {', '.join(facts)}"
