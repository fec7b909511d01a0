"""mvloma evaluate"""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from mvloma_ros.cli.flags import Parser, check_free
from mvloma_ros.cli.inputs import add_recording_flags, open_recording
from mvloma_ros.cli.truth import add_truth_flags, open_truth
from mvloma_ros.core.errors import InputError
from mvloma_ros.evaluation.metrics import likeliest, score
from mvloma_ros.evaluation.report import FILES, write_report
from mvloma_ros.evaluation.results_log import ResultsLog
from mvloma_ros.io.messages.edge_bag import read_edge_bag, typestore
from mvloma_ros.io.messages.edge_lines import read_edges
from mvloma_ros.io.recordings.bag import Bag, is_bag
from mvloma_ros.io.recordings.stars_file import edge_stamps, read_stars


def _parser() -> Parser:
    parser = Parser("evaluate")
    parser.add_argument(
        "edges", type=Path, help="edges.jsonl, a replay's folder, or a bag of edges"
    )
    parser.add_argument("input", type=Path, nargs="?", help="the bag or folder they were made from")
    parser.add_argument("--edges-topic", default="", help="needed if the bag has several")
    parser.add_argument(
        "--stars", type=Path, help="score these edges; a missing one is 180 degrees"
    )
    parser.add_output("a folder for summary.json and report.html", required=False)
    add_truth_flags(parser)
    add_recording_flags(parser)
    return parser


def main(words: Sequence[str]) -> None:
    arguments = _parser().parse_intermixed_args(words)
    path, required, open_bag = arguments.edges, None, cache(partial(Bag, types=typestore()))
    if is_bag(path):
        records = read_edge_bag(open_bag(path), arguments.edges_topic)
    else:
        records = read_edges(path / "edges.jsonl" if path.is_dir() else path)
    if arguments.input:
        arguments.ground_truth = arguments.ground_truth or arguments.input
    truth = likeliest(open_truth(arguments, arguments.input or path, open_bag=open_bag), records)
    if truth is None:
        raise InputError("give --ground-truth FILE, or the sequence folder or bag after the edges")
    if arguments.stars:
        if not arguments.input:
            raise InputError("--stars needs the sequence folder or bag, after the edges")
        recording = open_recording(arguments.input, arguments, open_bag=open_bag)
        required = edge_stamps(read_stars(arguments.stars, recording), recording)
    log = ResultsLog(str(path), records=records, score=score(records, truth, required))
    if log.score is None:
        raise InputError(
            f"the ground truth covers none of the {len(records)} edges; is it on their clock?"
        )
    if arguments.output:
        check_free(arguments, *(arguments.output / name for name in FILES))
        arguments.output.mkdir(parents=True, exist_ok=True)
        write_report(log, arguments.output)
    print(log.score)
