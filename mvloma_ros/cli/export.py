"""mvloma export"""

from collections.abc import Sequence
from pathlib import Path

from mvloma_ros.cli.flags import Parser, check_free
from mvloma_ros.io.maps.export import trajectory_files, write_colmap, write_trajectories
from mvloma_ros.io.maps.map_file import read_map


def main(words: Sequence[str]) -> None:
    parser = Parser("export")
    parser.add_argument("map", type=Path, help="what save_map or `replay --save-map` wrote")
    parser.add_output("the folder for trajectory.txt, and for COLMAP's images/ and sparse/")
    arguments = parser.parse_args(words)
    saved, folder = read_map(arguments.map), arguments.output
    check_free(arguments, *trajectory_files(folder), *(folder / "sparse").glob("*.txt"))
    folder.mkdir(parents=True, exist_ok=True)
    write_trajectories(folder, map(saved.stamped_poses, saved.trajectories()))
    write_colmap(folder, saved)
    print(f"{len(saved.keyframes)} keyframes: {folder / 'trajectory.txt'}, {folder / 'sparse'}")
