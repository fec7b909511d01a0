"""The tracker: real videos beside ORB-SLAM3, a parked camera, moving things, and localisation."""

import argparse
import json
import shlex
import subprocess
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.isolation import fetch_weights, isolated
from benchmarks.room import BASE_FROM_CAMERA, Drive, Panel, eased, lap, panel, room
from benchmarks.slam import RUNS, recorded
from mvloma_ros.core.frame import Frame
from mvloma_ros.core.map import Map
from mvloma_ros.core.pose import Pose
from mvloma_ros.core.settings import ReplaySettings
from mvloma_ros.evaluation.slam_run import SlamRun
from mvloma_ros.evaluation.trajectories import aligned, relative_error
from mvloma_ros.frontend.pipeline import FrontEnd
from mvloma_ros.frontend.solver import StarSolver
from mvloma_ros.io.recordings.pose_table import read_pose_table
from mvloma_ros.io.recordings.trajectory import Trajectory

# A try is right within these metres and degrees, and confidently wrong beyond the next two.
_RIGHT, _WRONG = (0.05, 2.0), (0.25, 10.0)
_STRETCH_SECONDS = 1.0


def replayed(
    solver: StarSolver, frames: Iterable[Frame], maps: Sequence[Map] = (), **settings: object
) -> SlamRun:
    done = SlamRun(FrontEnd(solver), ReplaySettings(**settings), maps)
    for star in done.stars(frames):
        done.add(star)
    return done


def _orbslam3(command: str, folder: Path, depth: bool, truth: Trajectory, runs: int) -> np.ndarray:
    """The medians of its live ATE and relative error, its time a frame, and its CPU seconds."""
    rows = []
    for _ in range(runs):
        with TemporaryDirectory() as scratch:
            words = *shlex.split(command), folder, scratch, *["--depth"] * depth
            subprocess.run(words, check=True, capture_output=True)
            poses = read_pose_table(Path(scratch, "odometry.txt"))
            cost = json.loads(Path(scratch, "cost.json").read_text())
        fit = aligned(poses, truth, depth)
        errors = fit.ate, relative_error(poses, truth, fit.scale)
        rows.append([*errors, cost["track_ms_p50"], cost["cpu_seconds"]])
    return np.median(rows, axis=0)


def videos(arguments: argparse.Namespace, solver: StarSolver) -> None:
    """Figures in brackets are ORB-SLAM3's."""
    print(
        "\n| Sequence | Keyframes | ATE m | Frames | Their ATE | Odometry ATE | Error in 1 s |"
        " ms a frame | CPU s |\n" + "|---" * 9 + "|"
    )
    for name, depth, with_peer in RUNS:
        if name.startswith("strecha") or not name.startswith(tuple(arguments.only)):
            continue
        frames, truth = recorded(arguments.data / name, depth)
        front_end, times, start = FrontEnd(solver), [], time.process_time()
        done = SlamRun(front_end, ReplaySettings())
        track = done.slam.tracker.track

        def timed(*given: object, track: object = track, times: list = times) -> object:
            began, fix = time.perf_counter(), track(*given)
            times.append(1e3 * (time.perf_counter() - began))
            return fix

        done.slam.tracker.track = timed
        for star in done.stars(frames):
            done.add(star)
        seconds, facts = time.process_time() - start, done.outcome().summary(truth)
        ours = facts["odometry_ate"], facts["odometry_rpe"], np.median(times), seconds
        cells = [f"{x or np.nan:.{n}f}" for x, n in zip(ours, (4, 4, 1, 1), strict=True)]
        if with_peer and arguments.orbslam3:
            peer = _orbslam3(
                arguments.orbslam3, arguments.data / name, depth, truth, arguments.runs
            )
            cells = [f"{c} ({x:.{n}f})" for c, x, n in zip(cells, peer, (4, 4, 1, 1), strict=True)]
        print(
            f"| {name.split('/')[0]}{', depth' * depth} | {facts['poses']} | {facts['ate']:.4f} | "
            f"{facts['frame_poses']} of {len(times)} | {facts['frames_ate']:.4f} | "
            f"{' | '.join(cells)} |",
            flush=True,
        )


def strayed(done: SlamRun) -> tuple[float, float]:
    """The odometry's largest distance from its first pose, in metres and in degrees."""
    first, *rest = (pose for _, pose in done.outcome().odometry)
    return max(map(first.distance_to, rest)), max(map(first.rotation_angle_to, rest))


def noisy_copies(frame: Frame, count: int, rate: float) -> Iterator[Frame]:
    """A real view, with fresh noise of two grey levels and of a depth camera in each copy."""
    height, width = frame.image.shape
    noise = np.random.default_rng(0).standard_normal((2 * height, 2 * width), np.float32)
    for number in range(count):
        top, left = np.random.default_rng(number).integers((height, width))
        grain = noise[top : top + height, left : left + width]
        yield replace(
            frame,
            stamp_ns=frame.stamp_ns + round(number * 1e9 / rate),
            image=(frame.image + 2 * grain).round().clip(0, 255).astype(np.uint8),
            depth=None if frame.depth is None else frame.depth * (1 + 0.0015 * frame.depth * grain),
        )


def parked(arguments: argparse.Namespace, solver: StarSolver) -> None:
    first = next(recorded(arguments.data / "tum_fr1_xyz", True)[0])
    done = replayed(solver, noisy_copies(first, 10 * 60 * 30, 30))
    metres, degrees = strayed(done)
    print(
        f"\nParked for ten minutes at 30 Hz: within {1e3 * metres:.2f} mm and {degrees:.3f} "
        f"degrees; {len(done.map.keyframes)} keyframes; {done.outcome().states}",
        flush=True,
    )


class Board:
    """It stays 1.2 m before the camera, fills a share of the view, and swings from side to side."""

    def __init__(self, drive: Drive, share: float, seconds: float) -> None:
        camera, self._drive, self._seconds = drive.camera, drive, seconds
        self._view = 1.2 * camera.width / camera.fx
        self._panel = panel(share * self._view, 2, Pose.identity(), 77, texels=camera.fx / 1.2)
        self._reach = (1 - share) * self._view / 2

    def __call__(self, number: int) -> list[Panel]:
        phase = 2 * np.pi * number / self._drive.rate / self._seconds
        ahead = Pose.from_vector([self._reach * np.sin(phase), 0.1 * np.cos(phase), 1.2, 0, 0, 0])
        return [replace(self._panel, pose=self._drive.bases[number] @ BASE_FROM_CAMERA @ ahead)]


def moving_object(_: argparse.Namespace, solver: StarSolver) -> None:
    print("\n| A board over a third of the view | ATE m | Without it | Odometry | Without it |")
    print("|---" * 5 + "|")
    drive = Drive(lap(0.4 * eased(240)))
    for seed in 1, 2:
        for depth in True, False:
            runs = (
                drive.frames(room(seed), depth, board) for board in (Board(drive, 1 / 3, 4), None)
            )
            facts = [replayed(solver, frames).outcome().summary(drive.truth()) for frames in runs]
            errors = (f"{f[key]:.4f}" for key in ("frames_ate", "odometry_ate") for f in facts)
            print(f"| room {seed}{', depth' * depth} | {' | '.join(errors)} |", flush=True)


def localize(arguments: argparse.Namespace, solver: StarSolver) -> None:
    """The map has every other second. Each try starts cold, in the middle of another."""
    print("\n| Cold starts | Tries | Right | Not found | Wrong | Seconds |\n" + "|---" * 6 + "|")
    for name, depth in (
        ("tum_fr1_xyz", True),
        ("tum_fr1_desk", False),
        ("euroc_mh01", False),
        ("euroc_mh03_imu", False),
        ("hololens_000", True),
    ):
        if not name.startswith(tuple(arguments.only)):
            continue
        frames, truth = recorded(arguments.data / name, depth)
        frames = [frame for frame in frames if truth.world_from_camera(frame.stamp_ns)]
        stretches = [
            int((f.stamp_ns - frames[0].stamp_ns) / 1e9 / _STRETCH_SECONDS) for f in frames
        ]
        done = replayed(solver, (f for f, at in zip(frames, stretches, strict=True) if at % 2 == 0))
        mapped, errors, seconds = done.outcome(), [], []
        scale = aligned(mapped.poses, truth, depth).scale
        for stretch in range(1, max(stretches), 2):
            own = [f for f, at in zip(frames, stretches, strict=True) if at == stretch]
            start = time.perf_counter()
            found = _first_pose(solver, done.map, own[len(own) // 2 :])
            seconds.append(time.perf_counter() - start)
            errors.append(found and _error(*found, mapped.poses, truth, scale))
        right = sum(bool(e) and bool((np.array(e) <= _RIGHT).all()) for e in errors)
        wrong = sum(bool(e) and bool((np.array(e) > _WRONG).any()) for e in errors)
        print(
            f"| {name}{', depth' * depth} | {len(errors)} | {right} | {errors.count(None)} | "
            f"{wrong} | {np.median(seconds):.2f} |",
            flush=True,
        )


def _first_pose(solver: StarSolver, saved: Map, frames: list[Frame]) -> tuple[int, Pose] | None:
    done = SlamRun(FrontEnd(solver), ReplaySettings(localize=True), [saved])
    for star in islice(done.stars(frames), 3):
        done.add(star)
        if not done.slam.local_map.detached:
            newest = done.slam.local_map.keyframes[0]
            return newest.stamp_ns, newest.world_from_camera
    return None


def _error(
    stamp_ns: int, pose: Pose, mapped: list[tuple[int, Pose]], truth: Trajectory, scale: float
) -> tuple[float, float]:
    """Against the nearest keyframe, so that the map's own drift does not count."""
    true = truth.world_from_camera(stamp_ns)
    other_ns, other = min(
        mapped, key=lambda each: np.linalg.norm(truth.world_from_camera(each[0]).difference(true))
    )
    ours, theirs = (
        (other.inverse() @ pose).scaled(scale),
        truth.neighbor_from_center(stamp_ns, other_ns),
    )
    return ours.distance_to(theirs), ours.rotation_angle_to(theirs)


def live(arguments: argparse.Namespace, _: StarSolver) -> None:
    fetch_weights(arguments.model)
    command = isolated("-m", "benchmarks.live_tracking", arguments.model)
    print("\n" + subprocess.check_output(command, text=True).splitlines()[-1], flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (videos, parked, moving_object, localize, live)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the sequence folders")
    parser.add_argument("--model", default="mvloma-s")
    parser.add_argument("--threads", type=int, default=0, help="the matcher's")
    parser.add_argument(
        "--orbslam3",
        help="a command that takes SEQUENCE OUTPUT [--depth], and writes odometry.txt, cost.json",
    )
    parser.add_argument("--runs", type=int, default=3, help="of ORB-SLAM3, for a median")
    parser.add_argument("--only", nargs="+", default=[""], help="the sequences' names")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    solver = StarSolver(ReplaySettings(model=arguments.model, threads=arguments.threads))
    for name in arguments.parts:
        parts[name](arguments, solver)


if __name__ == "__main__":
    main()
