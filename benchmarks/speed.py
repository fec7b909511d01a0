"""Every CPU table of docs/speed.md: `python -m benchmarks.speed DATA`."""

from benchmarks import interfaces, keyframe, live, scaling, sharing
from benchmarks.sequences import benchmark_parser

PARTS = {
    "keyframe": keyframe,
    "sharing": sharing,
    "live": live,
    "scaling": scaling,
    "interfaces": interfaces,
}


def main() -> None:
    parser = benchmark_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    for part in arguments.parts:
        PARTS[part].report(arguments.models, arguments.data)


if __name__ == "__main__":
    main()
