"""Trajectories and loops: real sequences beside pycolmap, a long ring, and look-alike places."""

import argparse
import subprocess
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import timeit

import numpy as np
import torch

from benchmarks.isolation import fetch_weights, isolated
from benchmarks.sequences import RealSequence
from benchmarks.worlds import corridor, ring
from mvloma_ros.backend.loop_closer import LoopCloser
from mvloma_ros.core.frame import Frame
from mvloma_ros.core.map import Link, Map
from mvloma_ros.core.pose import Pose
from mvloma_ros.core.settings import ReplaySettings
from mvloma_ros.evaluation.slam import Slam
from mvloma_ros.evaluation.trajectories import Outcome, StampedPoses, aligned
from mvloma_ros.frontend.pipeline import FrontEnd
from mvloma_ros.frontend.recall import Recall
from mvloma_ros.frontend.solver import StarSolver
from mvloma_ros.io.maps.export import write_colmap
from mvloma_ros.io.maps.map_file import read_map, write_map
from mvloma_ros.io.recordings.dataset import DatasetRecording
from mvloma_ros.io.recordings.layouts.tum import Tum
from mvloma_ros.io.recordings.trajectory import Trajectory, read_trajectory

SEQUENCES = ("tum_fr1_desk", "euroc_mh01", "kitti_04", "hololens_000")
OTHERS = ("tum_fr1_xyz", "tum_fr1_rpy", "strecha_castle_p19", "strecha_fountain_p11")
# A loop edge is false if it is off by more: degrees, and a share of the scene's depth.
_FALSE_TURN, _FALSE_SHIFT = 10, 0.25
# Slower than this share of its mean speed, and turning as little, the camera stands still.
_STILL = 0.1


@dataclass(frozen=True)
class Run:
    outcome: Outcome
    map: Map
    seconds: list[float]
    """Of each keyframe."""


def run(solver: StarSolver, frames: Iterable[Frame]) -> Run:
    front_end = FrontEnd(solver)
    slam, times = Slam(Recall(front_end), ReplaySettings()), [time.perf_counter()]
    for star in front_end.stars(frames, to_the_end=True):
        slam.add(star)
        times.append(time.perf_counter())
    return Run(slam.outcome(), slam.closer.map(), np.diff(times).tolist())


def false_loops(found: Map, truth: Trajectory) -> int:
    """Each centre's unit comes from its other edges, so drift plays no part."""
    units: dict[object, list[float]] = {}
    expected = [
        truth.neighbor_from_center(*(found.nodes[key].stamp_ns for key in (x.center, x.neighbor)))
        for x in found.links
    ]
    pairs = [(link, pose) for link, pose in zip(found.links, expected, strict=True) if pose]
    for link, pose in pairs:
        if not link.loop and (length := np.linalg.norm(link.neighbor_from_center.translation)):
            units.setdefault(link.center, []).append(np.linalg.norm(pose.translation) / length)

    def is_false(link: Link, pose: Pose) -> bool:
        known, ours = found.snapshots[link.center].keyframe, link.neighbor_from_center
        if known.metric or link.center in units:
            unit = 1.0 if known.metric else np.median(units[link.center])
            depth = unit / np.nanmedian([*known.inverse_depths] if known.metric else [1.0])
            wrong = (
                np.linalg.norm(unit * ours.translation - pose.translation) > _FALSE_SHIFT * depth
            )
        else:
            wrong = ours.direction_angle_to(pose) > 2 * _FALSE_TURN
        return bool(wrong or ours.rotation_angle_to(pose) > _FALSE_TURN)

    return sum(is_false(link, pose) for link, pose in pairs if link.loop)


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


def real(model: str, data: Path) -> None:
    solver = StarSolver(ReplaySettings(model=model))
    print(
        f"\n| `{model}` | Path m | ATE m | Tracker alone | Covered | Parts | Loop edges |"
        " False | Seconds |"
    )
    print("|---" * 9 + "|")
    with_depth = [(name, True) for name in ("hololens_000", "tum_fr1_xyz")]
    for name, depth in [(name, False) for name in SEQUENCES + OTHERS] + with_depth:
        sequence, truth = RealSequence(data / name), read_trajectory(data / name)
        done = run(
            solver, (e.load() for e in DatasetRecording(Tum(data / name), sequence.camera, depth))
        )
        facts = done.outcome.summary(truth)
        covered = coverage(done.outcome.poses, [e.stamp_ns for e in sequence.entries], truth)
        print(
            f"| {name}{', depth' * depth} | {facts['length']:.1f} | {facts['ate']:.3f} | "
            f"{facts['odometry_ate']:.3f} | {covered:.0%} | {facts['parts']} | "
            f"{facts['loop_edges']} | {false_loops(done.map, truth)} | {sum(done.seconds):.0f} |",
            flush=True,
        )


def colmap(_: str, data: Path) -> None:
    from benchmarks.colmap import reconstruct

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


def live(model: str, data: Path) -> None:
    fetch_weights(model)
    command = isolated("-m", "benchmarks.live_slam", model, data / "tum_fr1_desk")
    print("\n" + subprocess.check_output(command, text=True).splitlines()[-1], flush=True)


def long_loop(model: str, _: Path) -> None:
    world, solver = ring(1000, seed=1), StarSolver(ReplaySettings(model=model, keyframe_motion=0))
    done = run(solver, world.frames())
    facts, (early, late) = (
        done.outcome.summary(world.truth()),
        (done.seconds[10:110], done.seconds[-100:]),
    )
    print(
        f"\nRing, `{model}`: {facts['poses']} keyframes over {facts['length']:.0f} m; ATE "
        f"{facts['odometry_ate']:.3f} m open and {facts['ate']:.3f} m closed; "
        f"{facts['loop_edges']} loop edges, {false_loops(done.map, world.truth())} false; "
        "a keyframe takes "
        f"{1e3 * np.mean(early):.0f} ms at the start and {1e3 * np.mean(late):.0f} ms at the end",
        flush=True,
    )
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "map")
        steps = {
            "saves": lambda: write_map(path, done.map),
            "loads": lambda: LoopCloser(ReplaySettings()).load(read_map(path)),
            "exports": lambda: write_colmap(Path(scratch), done.map),
        }
        times = ", ".join(
            f"{name} in {timeit(step, number=1):.1f} s" for name, step in steps.items()
        )
        print(f"Its map of {path.stat().st_size / 2**20:.0f} MiB {times}", flush=True)


def look_alikes(model: str, _: Path) -> None:
    solver = StarSolver(ReplaySettings(model=model))
    print(f"\n| Corridor, `{model}` | ATE m | Parts | Loop edges | False |\n" + "|---" * 5 + "|")
    for seed in (1, 2):
        world = corridor(4, seed)
        frames = world.frames()
        dark = range(len(frames) // 3, len(frames) // 3 + 30)
        blacked = [replace(f, image=0 * f.image) if n in dark else f for n, f in enumerate(frames)]
        for name, shown in (f"scene {seed}", frames), ("with 6 m in the dark", blacked):
            done = run(solver, shown)
            facts = done.outcome.summary(world.truth())
            print(
                f"| {name} | {facts['ate']:.3f} | {facts['parts']} | {facts['loop_edges']} | "
                f"{false_loops(done.map, world.truth())} |",
                flush=True,
            )


def main() -> None:
    parts = {part.__name__: part for part in (real, colmap, live, long_loop, look_alikes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the sequence folders")
    parser.add_argument("--model", default="mvloma-s")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments.model, arguments.data)


if __name__ == "__main__":
    main()
