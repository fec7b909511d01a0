"""The time of one keyframe, beside the peers: `python -m benchmarks.speed DATA`.

A keyframe is its features, seven matches against cached features, and seven poses, on the stars of
tum_fr1_desk. The methods take turns on each star, so that a busy machine slows them alike.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import torch

from benchmarks import peers
from benchmarks.sequences import RealSequence, benchmark_parser
from mvloma_ros.config import Settings
from mvloma_ros.frontend.solver import StarSolver
from mvloma_ros.geometry import ransac
from mvloma_ros.geometry.observations import Observations

Timer = Callable[[RealSequence, list[int]], list[float]]


def time_ours(solver: StarSolver, sequence: RealSequence, star: list[int]) -> list[float]:
    *neighbors, center = (solver.view(sequence.entries[i].load(), i) for i in reversed(star))
    return list(vars(solver.solve(center, neighbors).times).values())


def time_peer(peer: peers.Peer, sequence: RealSequence, star: list[int]) -> list[float]:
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


def main() -> None:
    parser = benchmark_parser(__doc__)
    parser.add_argument("--peers", nargs="*", default=peers.NAMES, choices=peers.NAMES)
    parser.add_argument("--stars", type=int, default=8, help="how many to time")
    arguments = parser.parse_args()
    sequence = RealSequence(arguments.data / "tum_fr1_desk")
    stars = [star for star in sequence.stars() if len(star) == 8][: arguments.stars]
    timers: dict[tuple[str, str], Timer] = {}
    for precision in ("bf16", "fp32"):
        solver = StarSolver(Settings(model=arguments.model, device="cpu", precision=precision))
        timers[arguments.model, precision] = partial(time_ours, solver)
        for name in arguments.peers:
            timers[name, precision] = partial(time_peer, peers.Peer(name, precision == "bf16"))
    samples = defaultdict(list)
    for star in [stars[0], *stars]:
        for key, timer in timers.items():
            samples[key].append(timer(sequence, star))
    medians = {key: np.median(times[1:], axis=0) for key, times in samples.items()}

    print(f"{torch.get_num_threads()} threads; medians over {len(stars)} stars, in ms")
    print("| Method | Precision | Features | Matching | Poses | Total | Times ours |")
    print("|---" * 7 + "|")
    for (name, precision), stages in medians.items():
        ratio = stages.sum() / medians[arguments.model, precision].sum()
        cells = " | ".join(f"{ms:.0f}" for ms in [*stages, stages.sum()])
        print(f"| {name} | {precision} | {cells} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
