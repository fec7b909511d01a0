"""What a run found, gathered for summary.json and report.html."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mvloma_ros import __version__
from mvloma_ros.checks.findings import Finding
from mvloma_ros.core.estimate import Status
from mvloma_ros.core.star import StageTimes
from mvloma_ros.evaluation.metrics import THRESHOLDS, Score
from mvloma_ros.evaluation.trajectories import Outcome
from mvloma_ros.frontend.star_picture import StarPicture
from mvloma_ros.io.messages.edge_lines import EdgeRecord
from mvloma_ros.io.recordings.trajectory import Trajectory

SUMMARY_VERSION = 1
_PICTURES = 4


@dataclass
class ResultsLog:
    source: str
    settings: dict[str, Any] = field(default_factory=dict)
    runtime: str = ""
    partial: bool = False
    counts: Counter[str] = field(default_factory=Counter)
    unreadable: Counter[str] = field(default_factory=Counter)
    """How often each problem kept a frame out."""
    findings: list[Finding] = field(default_factory=list)
    records: list[EdgeRecord] = field(default_factory=list)
    times: list[StageTimes] = field(default_factory=list)
    pictures: list[StarPicture] = field(default_factory=list)
    score: Score | None = None
    outcome: Outcome | None = None
    truth: Trajectory | None = None
    _picture_stride: int = 1

    def add_star(
        self, records: Iterable[EdgeRecord], times: StageTimes, picture: StarPicture
    ) -> None:
        self.records += (record.model_copy(update={"covariance": None}) for record in records)
        self.times.append(times)
        # However long the run, a few pictures stay, evenly spread.
        if len(self.times) % self._picture_stride == 0:
            self.pictures.append(picture)
        if len(self.pictures) > _PICTURES + 1:
            self.pictures, self._picture_stride = self.pictures[1::2], 2 * self._picture_stride

    def stage_times(self) -> dict[str, list[float]]:
        stages = vars(self.times[0]) if self.times else ()
        return {stage: [getattr(times, stage) for times in self.times] for stage in stages}

    def summary(self) -> dict[str, Any]:
        statuses = Counter(record.status for record in self.records)
        accuracy = self.score and {
            "edges": len(self.score.errors),
            **{f"auc@{threshold}": self.score.auc(threshold) for threshold in THRESHOLDS},
            "median_error_degrees": float(np.median(self.score.errors)),
            "ok_edges": self.score.ok,
            "ok_but_wrong": self.score.ok_but_wrong,
        }
        return {
            "format_version": SUMMARY_VERSION,
            "mvloma_ros": __version__,
            "source": self.source,
            "partial": self.partial,
            **self.counts,
            "unreadable": dict(self.unreadable),
            "findings": [vars(finding) for finding in self.findings],
            "edges": len(self.records),
            "status": {status.value: statuses[status] for status in Status},
            "accuracy": accuracy,
            "trajectory": self.outcome and self.outcome.summary(self.truth),
            "runtime": self.runtime,
            "median_ms": {stage: float(np.median(ms)) for stage, ms in self.stage_times().items()},
            "settings": self.settings,
        }
