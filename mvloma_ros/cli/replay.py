"""mvloma replay"""

import argparse
import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from mvloma_ros.checks.findings import Level, log_findings
from mvloma_ros.cli.flags import Parser, check_free, read_settings
from mvloma_ros.cli.inputs import add_recording_flags, open_recording
from mvloma_ros.cli.interrupts import DeferredInterrupt
from mvloma_ros.cli.truth import add_truth_flags, open_truth
from mvloma_ros.core.errors import InputError
from mvloma_ros.core.estimate import Status
from mvloma_ros.core.files import appending, check_writable
from mvloma_ros.core.settings import ReplaySettings
from mvloma_ros.core.star import Star
from mvloma_ros.evaluation.metrics import likeliest, score
from mvloma_ros.evaluation.report import FILES, write_report, write_summary
from mvloma_ros.evaluation.results_log import ResultsLog
from mvloma_ros.frontend.star_picture import StarPicture
from mvloma_ros.io.maps.export import trajectory_files, write_poses, write_trajectories
from mvloma_ros.io.maps.map_file import check_replaceable, read_map, write_map
from mvloma_ros.io.messages.edge_bag import edge_bag_writer
from mvloma_ros.io.messages.edge_lines import edge_lines, edge_records
from mvloma_ros.io.recordings.bag import Bag
from mvloma_ros.io.recordings.recording import readable_frames

if TYPE_CHECKING:
    from mvloma_ros.evaluation.slam_run import SlamRun

logger = logging.getLogger(__name__)


def _parser() -> Parser:
    parser = Parser("replay")
    parser.add_argument("input", type=Path, help="a bag, a data set, an image folder or a video")
    parser.add_output("the folder for edges.jsonl, the trajectories, summary.json and report.html")
    parser.add_argument("--output-bag", type=Path, help="also write the edges to this new bag")
    parser.add_argument("--matches", action="store_true", help="put every match in edges.jsonl")
    parser.add_argument("--no-slam", action="store_true", help="edges only: no trajectory or map")
    parser.add_argument(
        "--load-map",
        type=Path,
        action="append",
        default=[],
        help="relocalise in this map, and extend it. Repeat it to merge several.",
    )
    parser.add_argument("--save-map", type=Path, help="write the map to this file at the end")
    add_recording_flags(parser)
    add_truth_flags(parser)
    parser.add_settings(ReplaySettings)
    return parser


def main(words: Sequence[str]) -> None:
    arguments = _parser().parse_args(words)
    settings, folder = read_settings(ReplaySettings, arguments), arguments.output
    open_bag = cache(Bag)
    recording = open_recording(arguments.input, arguments, settings, open_bag)
    truths = open_truth(arguments, arguments.input, settings.camera_axes, open_bag)
    outputs = [
        folder / name for name in ("edges.jsonl", "odometry.txt", "frames.txt", *FILES)
    ] + trajectory_files(folder)
    _check_outputs(arguments, outputs)
    if settings.localize and not arguments.load_map:
        raise InputError("--localize needs a map; add --load-map")
    maps = [read_map(path) for path in arguments.load_map]
    log = ResultsLog(str(arguments.input), settings.model_dump() | {"depth": arguments.depth})
    frames = readable_frames(recording, log.unreadable)
    first = next(frames)

    from mvloma_ros.evaluation.slam_run import SlamRun
    from mvloma_ros.frontend.pipeline import FrontEnd
    from mvloma_ros.frontend.solver import StarSolver

    front_end = FrontEnd(StarSolver(settings))
    slam = None if arguments.no_slam else SlamRun(front_end, settings, maps)
    log.runtime, log.counts = str(front_end.solver.matcher.runtime), front_end.counts
    progress = tqdm(chain([first], frames), total=len(recording), unit="frame", disable=None)
    stars = slam.stars(progress) if slam else front_end.stars(progress, to_the_end=True)
    # Earlier results stay until a keyframe has shown that the settings work.
    stars = chain(list(islice(stars, 1)), stars)

    folder.mkdir(parents=True, exist_ok=True)
    log.partial = True
    write_summary(log, folder)  # what a killed process leaves
    for path in set(outputs) - {folder / "summary.json"}:
        path.unlink(missing_ok=True)
    with DeferredInterrupt() as interrupt:
        failures = _attempt(partial(_record, stars, arguments, log, slam, interrupt))
        with interrupt.deferred():
            monitor = front_end.monitor
            log.unreadable += front_end.refused
            log.findings = [*monitor.faults(), *monitor.remarks(), *monitor.timing()]
            log.truth = likeliest(truths, log.records)
            log.score = score(log.records, log.truth) if log.truth else None
            # Each result is tried, whatever became of the others. The map is the dearest.
            if slam:
                failures += _attempt(partial(_save_map, slam, arguments, log.partial))
                failures += _attempt(partial(_save_trajectory, slam, log, folder))
            failures += _attempt(partial(write_report, log, folder))
            _print_outcome(log, folder)
    for failure in failures[1:]:
        logger.error("Also: %s", failure)
    if failures:
        raise failures[0]
    causes = [finding for finding in log.findings if finding.level is Level.PROBLEM]
    if causes and all(record.status is Status.FAILED for record in log.records):
        raise InputError(f"no edge has a pose; {causes[0].line}")


def _attempt(work: Callable[[], None]) -> list[BaseException]:
    try:
        work()
    except (KeyboardInterrupt, Exception) as error:
        return [error]
    return []


def _record(
    stars: Iterable[Star],
    arguments: argparse.Namespace,
    log: ResultsLog,
    slam: "SlamRun | None",
    interrupt: DeferredInterrupt,
) -> None:
    with ExitStack() as stack:
        append = stack.enter_context(appending(arguments.output / "edges.jsonl"))
        to_bag = arguments.output_bag and stack.enter_context(edge_bag_writer(arguments.output_bag))
        for star in stars:
            with interrupt.deferred():
                if star.edges:
                    append("".join(edge_lines(star, arguments.matches)))
                    log.add_star(edge_records(star), star.times, StarPicture.of(star))
                if star.edges and to_bag:
                    to_bag(star)
                if slam:
                    slam.add(star)
    log.partial = False


def _save_map(slam: "SlamRun", arguments: argparse.Namespace, is_partial: bool) -> None:
    """If its folder has failed since the start, the map goes beside the other results."""
    path, saved = arguments.save_map, slam.map
    if not (path and saved.keyframes):
        return
    # Half a run must not take the place of a whole map, unless it holds that map too.
    if is_partial and path.exists() and path not in arguments.load_map:
        path = arguments.output / "partial.map"
    try:
        write_map(path, saved)
    except (InputError, OSError) as error:
        write_map(rescued := arguments.output / "rescued.map", saved)
        raise InputError(f"{error}; the map is in {rescued} instead") from error
    print(f"Map: {path}")


def _save_trajectory(slam: "SlamRun", log: ResultsLog, folder: Path) -> None:
    log.outcome = slam.outcome()
    write_trajectories(folder, log.outcome.parts)
    write_poses(folder / "odometry.txt", log.outcome.odometry)
    write_poses(folder / "frames.txt", log.outcome.frames)
    if log.outcome.lens:
        log.findings += log.outcome.lens.findings()


def _check_outputs(arguments: argparse.Namespace, outputs: list[Path]) -> None:
    check_free(arguments, *outputs)
    bag, saved = arguments.output_bag, arguments.save_map
    if bag and (bag.exists() or bag == arguments.output):
        raise InputError(f"{bag} is taken; give --output-bag a new folder's name")
    if bag:
        check_writable(next(parent for parent in bag.absolute().parents if parent.exists()))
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
        logger.warning("Left out %d unusable frames, such as: %s", log.unreadable.total(), cause)
    # A slow rate is no news to someone who replays photographs. The report has it.
    log_findings(finding for finding in log.findings if finding.subject != "rate")
    counts = log.counts
    if counts["out_of_order"]:
        logger.warning("Left out %d frames whose stamps did not advance", counts["out_of_order"])
    print(f"{counts['frames']} frames, {counts['keyframes']} keyframes, {len(log.records)} edges")
    if log.truth and log.records:
        print(log.score or "The ground truth covers no edge; is it on the camera's clock?")
    if log.outcome:
        print(_describe(log.outcome.summary(log.truth)))
    if (folder / "report.html").exists():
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
    lines = [f"Trajectory: {', '.join(facts)}"]
    for title, count, ate in (
        ("Frames", "frame_poses", "frames_ate"),
        ("Odometry", "odometry_poses", "odometry_ate"),
    ):
        error = "" if path[ate] is None else f", ATE {path[ate]:.3f} m"
        lines.append(f"{title}: {path[count]} poses{error}")
    if path["odometry_rpe"] is not None:
        lines[-1] += f", {path['odometry_rpe']:.3f} m of error in a second"
    return "\n".join(lines)
