"""Pose errors against ground truth, and the area under their curve."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mvloma_ros.core.estimate import Scale, Status
from mvloma_ros.core.pose import Array
from mvloma_ros.io.messages.edge_lines import EdgeRecord
from mvloma_ros.io.recordings.trajectory import Trajectory

THRESHOLDS = (1, 5, 10)
WRONG_DEGREES = 20
NO_POSE = 180.0
# Over a shorter baseline, a motion-capture system's own few millimetres decide the direction.
_SAME_SPOT_METRES = 0.02
_DEGREES_A_METRE = 100.0
"""A centimetre counts as a degree, as in relocalisation's usual bound of 5 cm and 5 degrees."""

logger = logging.getLogger(__name__)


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
    """The larger of the rotation and direction errors; 180 without a pose; None without truth.

    Two views from one spot have no direction between them, so a metric edge's distance counts.
    """
    expected = truth.neighbor_from_center(record.center_stamp_ns, record.neighbor_stamp_ns)
    if expected is None:
        return None
    found = record.neighbor_from_center
    if found is None:
        return NO_POSE
    if record.scale is Scale.METRIC and np.linalg.norm(expected.translation) < _SAME_SPOT_METRES:
        metres = float(np.linalg.norm(found.translation - expected.translation))
        return min(max(found.rotation_angle_to(expected), _DEGREES_A_METRE * metres), NO_POSE)
    return found.angle_to(expected)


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


def likeliest(truths: Mapping[str, Trajectory], records: Sequence[EdgeRecord]) -> Trajectory | None:
    """Ground truth may not say which frame it tracks. Of `truths`, by frame, the edges pick one."""
    if not truths:
        return None
    posed = [record for record in records if record.status is Status.OK] or records
    scores = {frame: score(posed[:: len(posed) // 200 + 1], t) for frame, t in truths.items()}
    medians = {frame: np.median(s.errors) if s else NO_POSE for frame, s in scores.items()}
    # The first is kept unless another does clearly better: this finds a frame, and fits nothing.
    first, best = next(iter(truths)), min(medians, key=medians.__getitem__)
    frame = best if medians[best] < medians[first] / 2 else first
    logger.info("The ground truth is taken to track %s", frame)
    if (found := scores[frame]) and 2 * found.ok_but_wrong > found.ok:
        logger.warning(
            "Most ok edges disagree with the ground truth. If it tracks another frame, give "
            "--body-from-camera; also check its clock, and the order of its quaternion"
        )
    return truths[frame]
