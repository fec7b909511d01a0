"""Trajectories and loops: real sequences beside ORB-SLAM3 and pycolmap, and rendered worlds."""

import argparse
import shlex
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import timeit

import numpy as np
import torch

from benchmarks.isolation import fetch_weights, isolated
from benchmarks.sequences import RealSequence
from benchmarks.synthetic import drift_scale
from benchmarks.worlds import corridor, ring
from mvloma_ros.core.frame import Frame
from mvloma_ros.core.map import Map
from mvloma_ros.core.settings import ReplaySettings
from mvloma_ros.evaluation.slam_run import SlamRun
from mvloma_ros.evaluation.trajectories import StampedPoses, aligned
from mvloma_ros.frontend.pipeline import FrontEnd
from mvloma_ros.frontend.solver import StarSolver
from mvloma_ros.io.maps.export import write_colmap
from mvloma_ros.io.maps.map_file import read_map, write_map
from mvloma_ros.io.recordings.dataset import DatasetRecording
from mvloma_ros.io.recordings.layouts import find_dataset
from mvloma_ros.io.recordings.pose_table import read_pose_table
from mvloma_ros.io.recordings.trajectory import Trajectory, read_trajectory

SEQUENCES = ("tum_fr1_desk", "euroc_mh01", "kitti_04", "hololens_000")
# The folder, whether with depth, and whether ORB-SLAM3 runs it: a video that it can finish.
RUNS = (
    ("tum_fr1_desk", False, True),
    ("tum_fr1_xyz", False, True),
    ("tum_fr1_xyz", True, True),
    ("euroc_mh01", False, True),
    ("euroc_mh03_imu", False, True),
    ("kitti_04", False, True),
    ("kitti_00_turns/sequences/00", False, True),
    ("hololens_000", False, False),
    ("hololens_000", True, False),
    ("tum_fr1_rpy", False, False),
    ("tum_fr3_cabinet", True, False),
    ("strecha_castle_p19", False, False),
    ("strecha_fountain_p11", False, False),
)
# A loop is false if its ends are off by more: degrees, and a share of the scene's depth.
_FALSE_ROTATION, _FALSE_SHIFT = 10, 0.25
# Slower than this share of its mean speed, and turning as little, the camera stands still.
_STILL = 0.1


@dataclass(frozen=True)
class Run:
    done: SlamRun
    seconds: list[float]
    """Of each keyframe, and last of the final adjustment."""
    back_end_seconds: float


def run(
    solver: StarSolver, frames: Iterable[Frame], after: Callable[[Map], None] | None = None
) -> Run:
    """`after` is given the map after each keyframe."""
    front_end = FrontEnd(solver)
    done, times, spent = SlamRun(front_end, ReplaySettings()), [time.perf_counter()], 0.0
    for star in done.stars(frames):
        spent += timeit(lambda star=star: done.add(star), number=1)
        times.append(time.perf_counter())
        if after:
            after(done.slam.back_end.mapper.atlas)
    spent += timeit(lambda: done.map, number=1)
    return Run(done, np.diff([*times, time.perf_counter()]).tolist(), spent)


def recorded(folder: Path, depth: bool = False) -> tuple[Iterator[Frame], Trajectory]:
    dataset = find_dataset(folder)
    truth = Trajectory(dataset.world_from_body(), dataset.body_from_sensor(dataset.cameras[0]))
    return (entry.load() for entry in DatasetRecording(dataset, depth=depth)), truth


def false_loops(done: SlamRun, truth: Trajectory) -> int:
    """Those whose two ends the final map does not place as the truth does."""
    found, outcome, count = done.map, done.outcome(), 0
    scale = aligned(outcome.poses, truth, outcome.metric).scale
    depth = scale * np.median([keyframe.depth for keyframe in found.keyframes.values()])
    for ends in done.slam.back_end.closer.loops:
        (center_ns, center), (neighbor_ns, neighbor) = found.stamped_poses(ends)
        if expected := truth.neighbor_from_center(center_ns, neighbor_ns):
            ours = (neighbor.inverse() @ center).scaled(scale)
            shift = np.linalg.norm(ours.translation - expected.translation) / depth
            count += shift > _FALSE_SHIFT or ours.rotation_angle_to(expected) > _FALSE_ROTATION
    return count


def orbslam3_ate(command: str, folder: Path, depth: bool, truth: Trajectory) -> float:
    """The median of three runs, since its threads make them differ."""
    errors = []
    for _ in range(3):
        with TemporaryDirectory() as scratch:
            words = *shlex.split(command), folder, scratch, *["--depth"] * depth
            subprocess.run(words, check=True, capture_output=True)
            errors.append(
                aligned(read_pose_table(Path(scratch, "keyframes.txt")), truth, depth).ate
            )
    return float(np.median(errors))


def coverage(poses: StampedPoses, stamps: list[int], truth: Trajectory) -> float:
    """The share of the time in which the camera moves that lies between the first and last pose."""
    known = [(stamp, pose) for stamp in stamps if (pose := truth.world_from_camera(stamp))]
    times = np.array([stamp for stamp, _ in known])
    steps = np.array([b.difference(a) for (_, a), (_, b) in pairwise(known)]).reshape(-1, 2, 3)
    speeds = np.linalg.norm(steps, axis=2) / np.diff(times)[:, None]
    moving = (speeds > _STILL * speeds.mean(0)).any(1) * np.diff(times)
    return float(
        moving[(times[:-1] >= poses[0][0]) & (times[1:] <= poses[-1][0])].sum() / moving.sum()
    )


def real(arguments: argparse.Namespace) -> None:
    solver, ratios = StarSolver(ReplaySettings(model=arguments.model)), []
    print(
        f"\n| `{arguments.model}` | Path m | ATE m | ORB-SLAM3 | Odometry | Keyframes | Kept |"
        " Parts | Loop edges | False | Focal % | ms a keyframe | Back end |\n" + "|---" * 13 + "|"
    )
    for name, depth, with_peer in RUNS:
        frames, truth = recorded(arguments.data / name, depth)
        result, peer = run(solver, frames), ""
        facts = result.done.outcome().summary(truth)
        if with_peer and arguments.orbslam3:
            theirs = orbslam3_ate(arguments.orbslam3, arguments.data / name, depth, truth)
            ratios, peer = [*ratios, facts["ate"] / theirs], f"{theirs:.4f}"
        print(
            f"| {name.split('/')[0]}{', depth' * depth} | {facts['length']:.1f} | "
            f"{facts['ate']:.4f} | {peer} | {facts['odometry_ate']:.3f} | {facts['poses']} | "
            f"{facts['map_keyframes']} | {facts['parts']} | {facts['loop_edges']} | "
            f"{false_loops(result.done, truth)} | {facts['lens']['focal_change_percent']:+.1f}"
            f"{' (warns)' * facts['lens']['calibration_is_wrong']} | "
            f"{1e3 * sum(result.seconds) / facts['poses']:.0f} | "
            f"{result.back_end_seconds / sum(result.seconds):.0%} |",
            flush=True,
        )
    if ratios:
        print(
            f"\nThe geometric mean of our ATE over ORB-SLAM3's: {np.exp(np.log(ratios).mean()):.2f}"
        )


def wrong_focal(arguments: argparse.Namespace) -> None:
    solver = StarSolver(ReplaySettings(model=arguments.model))
    print("\n| Focal length | Given % | Found % | ATE m | Warns |\n" + "|---" * 5 + "|")
    for name in "tum_fr1_desk", "euroc_mh03_imu":
        for share in 0.05, -0.05:
            frames, truth = recorded(arguments.data / name)
            wrong = (replace(f, camera=f.camera.corrected([share, 0, 0, 0, 0, 0])) for f in frames)
            facts = run(solver, wrong).done.outcome().summary(truth)
            found = (1 + share) * (100 + facts["lens"]["focal_change_percent"]) - 100
            print(
                f"| {name} | {100 * share:+.0f} | {found:+.1f} | {facts['ate']:.4f} | "
                f"{facts['lens']['calibration_is_wrong']} |",
                flush=True,
            )


def colmap(arguments: argparse.Namespace) -> None:
    from benchmarks.colmap import reconstruct

    data = arguments.data
    print("\n| pycolmap | ATE m, Sim(3) | Covered | Frames placed | Seconds |\n" + "|---" * 5 + "|")
    for name in SEQUENCES:
        sequence, truth, start = (
            RealSequence(data / name),
            read_trajectory(data / name),
            time.perf_counter(),
        )
        poses = reconstruct(sequence, torch.get_num_threads())
        seconds, stamps = time.perf_counter() - start, [e.stamp_ns for e in sequence.entries]
        print(
            f"| {name} | {aligned(poses, truth, False).ate:.3f} | "
            f"{coverage(poses, stamps, truth):.0%} | {len(poses)} of {len(stamps)} | "
            f"{seconds:.0f} |",
            flush=True,
        )


def live(arguments: argparse.Namespace) -> None:
    fetch_weights(arguments.model)
    command = isolated(
        "-m", "benchmarks.live_slam", arguments.model, arguments.data / "tum_fr1_desk"
    )
    print("\n" + subprocess.check_output(command, text=True).splitlines()[-1], flush=True)


def drifting_ring(arguments: argparse.Namespace) -> None:
    """Shortly before the ring closes, its map is bent as a threefold drift of scale would."""
    world, before = ring(200, seed=1), []

    def drift(atlas: Map) -> None:
        if len(atlas.keyframes) == 170 and not before:
            drift_scale(atlas, 3)
            before.append(
                aligned(atlas.stamped_poses(atlas.trajectories()[0]), world.truth(), False)
            )

    solver = StarSolver(ReplaySettings(model=arguments.model, keyframe_motion=0))
    done = run(solver, world.frames(), drift).done
    facts = done.outcome().summary(world.truth())
    print(
        f"\nRing: {facts['poses']} keyframes over {facts['length']:.0f} m; ATE "
        f"{before[0].ate:.3f} m open and {facts['ate']:.3f} m closed; "
        f"{facts['loop_edges']} loop edges, {false_loops(done, world.truth())} false",
        flush=True,
    )
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "map")
        steps = {
            "saves": lambda: write_map(path, done.map),
            "loads": lambda: SlamRun(FrontEnd(solver), ReplaySettings(), [read_map(path)]),
            "exports": lambda: write_colmap(Path(scratch), done.map),
        }
        times = ", ".join(
            f"{name} in {timeit(step, number=1):.1f} s" for name, step in steps.items()
        )
        print(f"Its map of {path.stat().st_size / 2**20:.0f} MiB {times}", flush=True)


def laps(arguments: argparse.Namespace) -> None:
    solver = StarSolver(ReplaySettings(model=arguments.model))
    print(
        "\n| Laps of one room | Keyframes | Kept | Observations | ATE m | False |\n"
        + "|---" * 6
        + "|"
    )
    for count in 1, 10:
        world = ring(68, seed=2, laps=count)
        done = run(solver, world.frames()).done
        facts, kept = done.outcome().summary(world.truth()), done.map.keyframes.values()
        print(
            f"| {count} | {facts['poses']} | {len(kept)} | "
            f"{sum(len(k.observations) for k in kept)} | {facts['ate']:.3f} | "
            f"{false_loops(done, world.truth())} |",
            flush=True,
        )


def look_alikes(arguments: argparse.Namespace) -> None:
    model = arguments.model
    solver = StarSolver(ReplaySettings(model=model))
    print(f"\n| Corridor, `{model}` | ATE m | Parts | Loop edges | False |\n" + "|---" * 5 + "|")
    for seed in (1, 2):
        world = corridor(4, seed)
        frames = world.frames()
        dark = range(len(frames) // 3, len(frames) // 3 + 30)
        blacked = [replace(f, image=0 * f.image) if n in dark else f for n, f in enumerate(frames)]
        for name, shown in (f"scene {seed}", frames), ("with 6 m in the dark", blacked):
            done = run(solver, shown).done
            facts = done.outcome().summary(world.truth())
            print(
                f"| {name} | {facts['ate']:.3f} | {facts['parts']} | {facts['loop_edges']} | "
                f"{false_loops(done, world.truth())} |",
                flush=True,
            )


def main() -> None:
    every = real, wrong_focal, colmap, live, drifting_ring, laps, look_alikes
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the sequence folders")
    parser.add_argument("--model", default="mvloma-s")
    parser.add_argument(
        "--orbslam3",
        help="a command that takes SEQUENCE OUTPUT [--depth], and writes OUTPUT/keyframes.txt",
    )
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
