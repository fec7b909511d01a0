"""Pose errors against ground truth, and the area under their curve."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from mvloma_ros.geometry.estimate import Status
from mvloma_ros.geometry.pose import Array
from mvloma_ros.io.results import EdgeRecord
from mvloma_ros.io.trajectory import Trajectory

THRESHOLDS = (1, 5, 10)
WRONG_DEGREES = 20
NO_POSE = 180.0


def pose_auc(errors: Array, threshold: float) -> float:
    return float(100 * np.maximum(0, 1 - errors / threshold).mean())


@dataclass(frozen=True)
class Score:
    """Of the edges that have ground truth at both ends."""

    errors: Array
    """Degrees."""
    ok: int
    ok_but_wrong: int
    """Edges with the status `ok` that are over 20 degrees off."""

    def auc(self, threshold: float) -> float:
        return pose_auc(self.errors, threshold)

    def __str__(self) -> str:
        areas = "/".join(f"{self.auc(threshold):.1f}" for threshold in THRESHOLDS)
        return (
            f"Pose AUC@1/5/10: {areas} over {len(self.errors)} edges; median error "
            f"{np.median(self.errors):.2f} degrees; {self.ok_but_wrong} of {self.ok} ok edges "
            f"are over {WRONG_DEGREES} degrees off"
        )


def edge_error(record: EdgeRecord, truth: Trajectory) -> float | None:
    """The larger of the rotation and direction errors; 180 without a pose; None without truth."""
    expected = truth.neighbor_from_center(record.center_stamp_ns, record.neighbor_stamp_ns)
    if expected is None:
        return None
    found = record.neighbor_from_center
    return found.angle_to(expected) if found else NO_POSE


def score(
    records: Sequence[EdgeRecord],
    truth: Trajectory,
    required: Iterable[tuple[int, int]] | None = None,
) -> Score | None:
    """With `required` (centre, neighbour) stamps, those edges count, and a missing one is 180."""
    missing = 0
    if required is not None:
        wanted, kept = Counter(required), []
        for record in records:
            if wanted[stamps := (record.center_stamp_ns, record.neighbor_stamp_ns)] > 0:
                wanted[stamps] -= 1
                kept.append(record)
        records = kept
        missing = sum(truth.neighbor_from_center(*pair) is not None for pair in wanted.elements())
    scored = [(r.status, e) for r in records if (e := edge_error(r, truth)) is not None]
    if not (scored or missing):
        return None
    ok = [error for status, error in scored if status is Status.OK]
    errors = np.array([error for _, error in scored] + [NO_POSE] * missing)
    return Score(errors, len(ok), sum(error > WRONG_DEGREES for error in ok))
