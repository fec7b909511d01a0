"""The star benchmark, beside the peers: `python -m benchmarks.accuracy DATA`."""

from collections import Counter
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from benchmarks.sequences import RealSequence, benchmark_parser
from mvloma_ros import StarMatcher
from mvloma_ros.config import PoseSettings
from mvloma_ros.evaluation.metrics import NO_POSE, THRESHOLDS, WRONG_DEGREES, pose_auc
from mvloma_ros.geometry import ransac
from mvloma_ros.geometry.observations import Observations
from mvloma_ros.geometry.pose import Pose
from mvloma_ros.geometry.star import estimate_star

SETTINGS = PoseSettings()


@dataclass(frozen=True)
class MatchedStar:
    edges: list[Observations]
    keypoints: int
    truths: list[Pose]


def match_stars(matcher: Any, sequence: RealSequence, views: int) -> list[MatchedStar]:
    """The matcher sees `views` views at a time: the centre and a share of the neighbours."""

    @cache
    def features(index: int) -> Any:
        # Our model gets the grey image that the node would decode; the peers get colour.
        ours = isinstance(matcher, StarMatcher)
        return matcher.extract(
            sequence.entries[index].load().image if ours else sequence.rgb(index)
        )

    stars, camera = [], sequence.camera
    for center, *neighbors in sequence.stars():
        groups = (neighbors[n : n + views - 1] for n in range(0, len(neighbors), views - 1))
        found = [m for g in groups for m in matcher.match(features(center), [*map(features, g)])]
        pixel_size = float(features(center).pixel_size.mean())
        edges = [Observations.of(matches, camera, camera, pixel_size) for matches in found]
        truths = [sequence.neighbor_from_center(center, neighbor) for neighbor in neighbors]
        stars.append(MatchedStar(edges, len(features(center)), truths))
    return stars


def plain_errors(stars: list[MatchedStar], threshold: float) -> list[float]:
    """PoseLib on each edge, and nothing else."""
    return [
        ransac.relative_pose(edge, threshold).angle_to(truth) if len(edge) >= 5 else NO_POSE
        for star in stars
        for edge, truth in zip(star.edges, star.truths, strict=True)
    ]


def refined_errors(stars: list[MatchedStar], tally: Counter[str]) -> list[float]:
    errors = []
    for star in stars:
        estimates = estimate_star(star.edges, star.keypoints, SETTINGS).estimates
        for estimate, truth in zip(estimates, star.truths, strict=True):
            pose, status = estimate.neighbor_from_center, estimate.status.value
            errors.append(pose.angle_to(truth) if pose else NO_POSE)
            tally[status] += 1
            tally["ok but wrong"] += status == "ok" and errors[-1] > WRONG_DEGREES
    return errors


def areas(errors_by_sequence: list[list[float]]) -> np.ndarray:
    """[sequences, thresholds]."""
    return np.array([[pose_auc(np.array(e), t) for t in THRESHOLDS] for e in errors_by_sequence])


def print_row(name: str, table: np.ndarray, note: str = "") -> None:
    means = "/".join(f"{area:.1f}" for area in table.mean(0))
    print(
        f"| {name} | {means} | {' | '.join(f'{a:.1f}' for a in table[:, 1])} | {note} |", flush=True
    )


def report(
    name: str, matcher: Any, sequences: list[RealSequence], views: int, thresholds: list[float]
) -> None:
    """Plain RANSAC at the best of `thresholds`, then the front end's own geometry."""
    matched = [match_stars(matcher, sequence, views) for sequence in sequences]
    plain = (
        areas([plain_errors(stars, threshold) for stars in matched]) for threshold in thresholds
    )
    print_row(f"{name}, plain RANSAC", max(plain, key=lambda table: table[:, 1].mean()))
    tally: Counter[str] = Counter()
    refined = areas([refined_errors(stars, tally) for stars in matched])
    print_row(f"{name}, refined", refined, ", ".join(f"{n} {what}" for what, n in tally.items()))


def main() -> None:
    parser = benchmark_parser(__doc__)
    parser.add_argument("--views", type=int, nargs="*", default=[8, 4, 2], help="views at a time")
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    sequences = [RealSequence(path.parent) for path in sorted(arguments.data.glob("*/stars.txt"))]
    print(f"| Method | AUC@1/5/10 | {' | '.join(s.folder.name for s in sequences)} | Status |")
    print("|---" * (len(sequences) + 3) + "|")
    matcher = StarMatcher(arguments.model)
    for views in arguments.views:
        name = f"{arguments.model}, {views} views"
        report(name, matcher, sequences, views, [SETTINGS.inlier_threshold])
    if not arguments.no_peers:
        from benchmarks import peers

        for name in peers.NAMES:
            report(name, peers.Peer(name), sequences, 2, [1.0, 2.0])


if __name__ == "__main__":
    main()
