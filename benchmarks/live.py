"""The real node at 30 Hz over DDS, in a network namespace with only loopback."""

import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from benchmarks.isolation import fetch_weights, isolated
from benchmarks.memory import mebibytes
from benchmarks.sequences import RealSequence
from mvloma_ros.core.frame import Frame
from mvloma_ros.core.settings import Settings
from mvloma_ros.frontend.pipeline import FrontEnd
from mvloma_ros.frontend.solver import StarSolver
from mvloma_ros.io.images.decoding import stamp_ns

_RATE = 30
_SECONDS = 12
# Live and offline take turns, so that a busy machine slows them alike.
_ROUNDS = 4


@dataclass
class Samples:
    """Milliseconds of each star of 8 views; then seconds and MiB of each round."""

    latency: list[float] = field(default_factory=list)
    stages: list[float] = field(default_factory=list)
    offline: list[float] = field(default_factory=list)
    first_edge: list[float] = field(default_factory=list)
    memory: list[float] = field(default_factory=list)


def report(models: list[str], data: Path) -> None:
    print("\n| Live | Stars | p50 ms | p99 ms | The stages, p50 | The same without ROS |", end="")
    print(" First edge s | Peak MiB |\n" + "|---" * 8 + "|", flush=True)
    for model in models:
        fetch_weights(model)
        output = subprocess.check_output(isolated("-m", "benchmarks.live", model, data), text=True)
        print(output.splitlines()[-1], flush=True)


def to_and_fro(frames: list[Frame]) -> Iterator[Frame]:
    tour = frames + frames[-2:0:-1]
    for number in range(_RATE * _SECONDS):
        yield replace(tour[number % len(tour)], stamp_ns=10**9 + number * 10**9 // _RATE)


def run_live(model: str, played: dict[int, Frame], samples: Samples) -> list[Frame]:
    """Returns the keyframes. Latency runs from publishing an image to hearing its star."""
    from mvloma_ros.ros.player import running_node

    sent, keyframes, started = {}, [], time.perf_counter()
    with running_node([f"model:={model}"]) as player:
        publish = player.images.publish

        def publish_and_note(image: object) -> None:
            sent[stamp_ns(image)] = time.perf_counter()
            publish(image)

        player.images.publish = publish_and_note
        for star in player.play(played.values(), _RATE):
            if not keyframes:
                samples.first_edge.append(time.perf_counter() - started)
            keyframes.append(played[stamp_ns(star)])
            if len(keyframes) > 7:
                samples.latency.append(1e3 * (time.perf_counter() - sent[stamp_ns(star)]))
                samples.stages.append(star.features_ms + star.matching_ms + star.poses_ms)
        samples.memory.append(mebibytes("VmHWM", player.matcher.pid))
    return keyframes


def run_offline(solver: StarSolver, keyframes: list[Frame], samples: Samples) -> None:
    front_end = FrontEnd(solver)
    for number, frame in enumerate(keyframes):
        start = time.perf_counter()
        star = front_end.process(frame)
        if star and number >= 7:
            samples.offline.append(1e3 * (time.perf_counter() - start))


def measure(model: str, data: Path) -> None:
    frames = [entry.load() for entry in RealSequence(data / "tum_fr1_xyz").entries]
    played = {frame.stamp_ns: frame for frame in to_and_fro(frames)}
    solver, samples = StarSolver(Settings(model=model)), Samples()
    for _ in range(_ROUNDS):
        run_offline(solver, run_live(model, played, samples), samples)
    p50, p99 = np.quantile(samples.latency, [0.5, 0.99])
    print(
        f"| `{model}` | {len(samples.latency)} | {p50:.0f} | {p99:.0f} | "
        f"{np.median(samples.stages):.0f} | {np.median(samples.offline):.0f} | "
        f"{max(samples.first_edge):.1f} | {max(samples.memory):.0f} |"
    )


if __name__ == "__main__":
    measure(sys.argv[1], Path(sys.argv[2]))
