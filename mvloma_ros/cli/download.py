"""mvloma download"""

import shutil
from collections.abc import Sequence
from pathlib import Path

from mvloma_ros.cli.flags import Parser
from mvloma_ros.core.files import replacing


def main(words: Sequence[str]) -> None:
    parser = Parser("download")
    parser.add_argument("names", nargs="+", help="models, by name or path; or backbones")
    parser.add_argument("--output", type=Path, help="also copy them here, for weights_folder")
    arguments = parser.parse_args(words)

    from mvloma_ros.networks.backbones.kinds import KINDS
    from mvloma_ros.networks.catalogue import Model

    files = [
        file
        for name in arguments.names
        for file in ([KINDS[name].weights] if name in KINDS else Model.find(name).downloads())
    ]
    if arguments.output:
        arguments.output.mkdir(parents=True, exist_ok=True)
    for file in files:
        if not arguments.output:
            print(file.find(None))
            continue
        target = arguments.output / file.relative_path
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            with replacing(target) as scratch:
                shutil.copyfile(file.find(None), scratch)
        print(target)
    if not files:
        print(f"{', '.join(arguments.names)}: nothing to download")
