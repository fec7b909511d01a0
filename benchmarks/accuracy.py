"""Every table of docs/accuracy.md: `python -m benchmarks.accuracy DATA`."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import ablations, conversion, peers, trust
from benchmarks.peer_weights import link_weights
from benchmarks.scoring import SETTINGS, Contestant, print_header, print_plain, print_refined
from benchmarks.sequences import RealSequence, benchmark_parser
from mvloma_ros import StarMatcher
from mvloma_ros.core.settings import Settings

PARTS = ("models", "wide", "views", "peers", "public", "trust", "ablations", "conversion")
PUBLIC = ("xfeat-lighterglue", "aliked-lightglue")
WIDE_DEGREES = (5, 10, 20)


def report_model(model: str, contestant: Contestant) -> None:
    matched = contestant.match()
    print_plain(f"`{model}`, plain", matched, [SETTINGS.inlier_threshold])
    print_refined(f"`{model}`", matched)


def report_views(contestant: Contestant, sequences: Sequence[RealSequence]) -> None:
    print_header("Views in the star, and matched at a time", sequences)
    for size, at_a_time in (8, 2), (8, 4), (8, 8), (13, 13), (25, 2), (25, 25):
        print_refined(f"{size}, {at_a_time}", contestant.match(at_a_time, size * (size > 8)))


def report_wide(models: Sequence[str], data: Path, weights: Path) -> None:
    lists = sorted(data.glob("*/wide_stars.txt"))
    sequences = [RealSequence(path.parent, path.name) for path in lists]
    print_header("Wide views", sequences, WIDE_DEGREES)
    for model in models:
        matcher = StarMatcher(model, weights_folder=weights if model in PUBLIC else "")
        print_refined(f"`{model}`", Contestant(matcher, sequences).match(), WIDE_DEGREES)


def main(weights: Path) -> None:
    parser = benchmark_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--runs", type=Path, default="output/runs", help="for the short runs")
    arguments = parser.parse_args()
    sequences = [RealSequence(path.parent) for path in sorted(arguments.data.glob("*/stars.txt"))]
    if not sequences:
        parser.error(f"no folder in {arguments.data} has a stars.txt")
    parts = set(arguments.parts)
    if parts & {"models", "peers", "public"}:
        print_header("Method", sequences)
    for name in peers.NAMES if "peers" in parts else ():
        matched = Contestant(peers.Peer(name), sequences).match()
        print_plain(f"{name}, plain", matched, [1.0, 2.0])
        print_refined(f"{name}, refined", matched)
    for model in PUBLIC if "public" in parts else ():
        report_model(model, Contestant(StarMatcher(model, weights_folder=weights), sequences))
    for model in arguments.models[::-1] if parts & {"models", "views"} else ():
        contestant = Contestant(StarMatcher(model), sequences)
        if "models" in parts:
            report_model(model, contestant)
    if "views" in parts:
        report_views(contestant, sequences)
    if "wide" in parts:
        public = PUBLIC if "public" in parts else ()
        report_wide([*arguments.models, *public], arguments.data, weights)
    for model in arguments.models if "trust" in parts else ():
        folder = str(weights) if model in PUBLIC else ""
        trust.report(Settings(model=model, weights_folder=folder), arguments.data)
    if "ablations" in parts:
        ablations.report(arguments.runs, sequences)
    if "conversion" in parts:
        conversion.report(arguments.runs, weights, sequences)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(link_weights(Path(scratch)))
