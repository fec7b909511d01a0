"""Every table of docs/accuracy.md: `python -m benchmarks.accuracy DATA`."""

from pathlib import Path

from benchmarks import ablations, trust
from benchmarks.scoring import SETTINGS, Contestant, print_header, print_plain, print_refined
from benchmarks.sequences import RealSequence, benchmark_parser
from mvloma_ros import StarMatcher

PARTS = ("models", "peers", "views", "trust", "ablations")


def main() -> None:
    parser = benchmark_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--runs", type=Path, default="output/ablations", help="the ablations' runs")
    arguments = parser.parse_args()
    sequences = [RealSequence(path.parent) for path in sorted(arguments.data.glob("*/stars.txt"))]
    if not sequences:
        parser.error(f"no folder in {arguments.data} has a stars.txt")
    parts, default = set(arguments.parts), arguments.models[0]
    ours = {model: Contestant(StarMatcher(model), sequences) for model in arguments.models}
    if parts & {"models", "peers"}:
        print_header("Method", sequences)
    for model in ours if "models" in parts else ():
        matched = ours[model].match()
        print_plain(f"`{model}`, plain", matched, [SETTINGS.inlier_threshold])
        print_refined(f"`{model}`", matched)
    if "peers" in parts:
        from benchmarks import peers

        for name in peers.NAMES:
            matched = Contestant(peers.Peer(name), sequences).match()
            print_plain(f"{name}, plain", matched, [1.0, 2.0])
            print_refined(f"{name}, refined", matched)
    if "views" in parts:
        print_header("Views in the star, and matched at a time", sequences)
        for size, at_a_time in (8, 2), (8, 4), (8, 8), (13, 13), (25, 2), (25, 25):
            print_refined(f"{size}, {at_a_time}", ours[default].match(at_a_time, size * (size > 8)))
    del ours
    if "trust" in parts:
        for model in arguments.models:
            trust.report(model, arguments.data)
    if "ablations" in parts:
        ablations.report(arguments.runs, sequences)


if __name__ == "__main__":
    main()
