"""The time of one keyframe, beside the peers.

A keyframe is its features, seven matches against cached features, and seven poses, on the stars of
tum_fr1_desk. The methods take turns on each star, so that a busy machine slows them alike.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.sequences import RealSequence
from mvloma_ros.core.settings import Settings
from mvloma_ros.frontend.solver import StarSolver
from mvloma_ros.geometry import ransac
from mvloma_ros.geometry.observations import Observations
from mvloma_ros.networks.runtime import choose_runtime

Timer = Callable[[RealSequence, list[int]], list[float]]
_STARS = 8


def time_ours(solver: StarSolver, sequence: RealSequence, star: list[int]) -> list[float]:
    *neighbors, center = (solver.view(sequence.entries[i].load(), i) for i in reversed(star))
    return list(vars(solver.solve(center, neighbors).times).values())


def time_peer(peer: Any, sequence: RealSequence, star: list[int]) -> list[float]:
    """Poses are plain RANSAC, with the same iteration limits and threads as ours."""
    neighbors, image = [peer.extract(sequence.rgb(i)) for i in star[1:]], sequence.rgb(star[0])
    marks = [time.perf_counter()]
    center = peer.extract(image)
    marks.append(time.perf_counter())
    matches = peer.match(center, neighbors)
    marks.append(time.perf_counter())
    edges = [Observations.of(found, sequence.camera, sequence.camera) for found in matches]
    with ThreadPoolExecutor() as pool:
        list(pool.map(partial(ransac.relative_pose, threshold=2.0), edges))
    return (1e3 * np.diff([*marks, time.perf_counter()])).tolist()


def report(models: list[str], data: Path) -> None:
    from benchmarks import peers

    sequence = RealSequence(data / "tum_fr1_desk")
    stars = [star for star in sequence.stars() if len(star) == 8][:_STARS]
    timers: dict[tuple[str, str], Timer] = {}
    native = choose_runtime("cpu").dtype == torch.bfloat16
    for precision in ("bf16", "fp32") if native else ("fp32",):
        for model in models:
            solver = StarSolver(Settings(model=model, device="cpu", precision=precision))
            timers[model, precision] = partial(time_ours, solver)
        for name in peers.NAMES:
            timers[name, precision] = partial(time_peer, peers.Peer(name, precision == "bf16"))
    samples = defaultdict(list)
    for star in [stars[0], *stars]:
        for key, timer in timers.items():
            samples[key].append(timer(sequence, star))
    totals = {key: np.median(np.sum(times[1:], axis=1)) for key, times in samples.items()}

    print(f"{torch.get_num_threads()} threads; medians over {len(stars)} stars")
    print("| Method | Precision | Features | Matching | Poses | Total ms |", end="")
    print("".join(f" Gain on {name} |" for name in peers.NAMES), "|---" * 8 + "|", sep="\n")
    for (name, precision), total in totals.items():
        cells = [f"{ms:.0f}" for ms in (*np.median(samples[name, precision][1:], axis=0), total)]
        for peer in peers.NAMES:
            # In bf16 we face the peer's faster setting.
            best = min(totals[peer, "fp32"], totals[peer, precision])
            cells.append(f"{best / total:.1f}x" if name in models else "")
        print(f"| {name} | {precision} | {' | '.join(cells)} |", flush=True)
