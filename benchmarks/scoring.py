"""Scoring a matcher on the stars of real sequences."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from benchmarks.sequences import RealSequence
from mvloma_ros.core.pose import Pose
from mvloma_ros.core.settings import PoseSettings
from mvloma_ros.evaluation.metrics import NO_POSE, THRESHOLDS, WRONG_DEGREES, pose_auc
from mvloma_ros.geometry import ransac
from mvloma_ros.geometry.observations import Observations
from mvloma_ros.geometry.star import estimate_star

SETTINGS = PoseSettings()


@dataclass(frozen=True)
class MatchedStar:
    edges: list[Observations]
    keypoints: int
    truths: list[Pose]
    """Of the listed edges, which come first. Only those are scored."""


Matched = list[list[MatchedStar]]
"""By sequence."""


class Contestant:
    """A matcher on the benchmark's stars. Each image's features are computed once."""

    def __init__(self, matcher: Any, sequences: Sequence[RealSequence]) -> None:
        self._matcher, self._sequences = matcher, sequences
        self._features = cache(self._extract)

    def match(self, at_a_time: int = 25, grown_to: int = 0) -> Matched:
        """The matcher sees `at_a_time` views: the centre and a share of the neighbours."""
        return [
            [self._match(sequence, star, at_a_time, grown_to) for star in sequence.stars()]
            for sequence in self._sequences
        ]

    def _extract(self, sequence: RealSequence, index: int) -> Any:
        colour = self._matcher.uses_colour
        image = sequence.rgb(index) if colour else sequence.entries[index].load().image
        return self._matcher.extract(image)

    def _match(
        self, sequence: RealSequence, star: list[int], at_a_time: int, size: int
    ) -> MatchedStar:
        center, *others = (self._features(sequence, i) for i in _grown(sequence, star, size))
        groups = (others[n : n + at_a_time - 1] for n in range(0, len(others), at_a_time - 1))
        camera, pixel_size = sequence.camera, float(center.pixel_size.mean())
        edges = [
            Observations.of(matches, camera, camera, pixel_size)
            for group in groups
            for matches in self._matcher.match(center, group)
        ]
        truths = [sequence.neighbor_from_center(star[0], neighbor) for neighbor in star[1:]]
        return MatchedStar(edges, len(center), truths)


def _grown(sequence: RealSequence, star: list[int], size: int) -> list[int]:
    """The star with further frames, from between its own if there are enough, else from nearby."""
    unused = np.random.default_rng(0).permutation(np.setdiff1d(range(len(sequence.entries)), star))
    outside = np.abs(unused - unused.clip(min(star), max(star)))
    return [*star, *unused[np.argsort(outside, kind="stable")][: max(0, size - len(star))].tolist()]


def print_header(
    title: str, sequences: Sequence[RealSequence], degrees: Sequence[float] = THRESHOLDS
) -> None:
    """A sequence's column is its AUC at the second of `degrees`."""
    names = " | ".join(sequence.folder.name for sequence in sequences)
    print(f"\n| {title} | AUC@{'/'.join(map(str, degrees))} | {names} | ok | ok but wrong |")
    print("|---" * (len(sequences) + 4) + "|")


def print_plain(name: str, matched: Matched, thresholds: Sequence[float]) -> None:
    """PoseLib on each edge and nothing else, at the best of `thresholds`."""

    def errors(stars: list[MatchedStar], threshold: float) -> list[float]:
        return [
            ransac.relative_pose(edge, threshold).angle_to(truth) if len(edge) >= 5 else NO_POSE
            for star in stars
            for edge, truth in zip(star.edges, star.truths, strict=False)
        ]

    tables = (_areas([errors(stars, threshold) for stars in matched]) for threshold in thresholds)
    _print_row(name, max(tables, key=lambda table: table[:, 1].mean()), "| ")


def print_refined(name: str, matched: Matched, degrees: Sequence[float] = THRESHOLDS) -> None:
    """The front end's own geometry."""
    tally: Counter[bool] = Counter()

    def errors(stars: list[MatchedStar]) -> list[float]:
        found = []
        for star in stars:
            estimates = estimate_star(star.edges, star.keypoints, SETTINGS).estimates
            for estimate, truth in zip(estimates, star.truths, strict=False):
                pose = estimate.neighbor_from_center
                found.append(pose.angle_to(truth) if pose else NO_POSE)
                tally[found[-1] > WRONG_DEGREES] += estimate.status == "ok"
        return found

    table = _areas([errors(stars) for stars in matched], degrees)
    _print_row(name, table, f"{tally.total()} | {tally[True]}")


def _areas(
    errors_by_sequence: list[list[float]], degrees: Sequence[float] = THRESHOLDS
) -> np.ndarray:
    """[sequences, thresholds]."""
    return np.array([[pose_auc(np.array(e), t) for t in degrees] for e in errors_by_sequence])


def _print_row(name: str, table: np.ndarray, counts: str) -> None:
    means = "/".join(f"{area:.1f}" for area in table.mean(0))
    columns = " | ".join(f"{area:.1f}" for area in table[:, 1])
    print(f"| {name} | {means} | {columns} | {counts} |", flush=True)
