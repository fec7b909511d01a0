"""mvloma textures"""

from collections.abc import Sequence
from pathlib import Path

from mvloma_ros.cli.flags import Parser
from mvloma_ros.core.errors import InputError
from mvloma_ros.simulation.photographs import collect_photographs


def main(words: Sequence[str]) -> None:
    parser = Parser("textures")
    parser.add_argument("--output", type=Path, required=True, help="a new folder")
    output = parser.parse_args(words).output
    if output.exists() and any(output.iterdir()):
        raise InputError(f"{output} is not empty; choose another --output")
    print(f"{collect_photographs(output)} photographs in {output}")
