"""Adapting a model to one camera: it learns from most of a recording, and is judged on the rest."""

import json
import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from tqdm import tqdm

from mvloma_ros.core.errors import InputError
from mvloma_ros.core.estimate import Status
from mvloma_ros.core.files import replacing
from mvloma_ros.core.settings import RuntimeSettings, Settings, TrainingSettings
from mvloma_ros.core.star import Star
from mvloma_ros.frontend.motion import MotionGauge
from mvloma_ros.frontend.pipeline import FrontEnd
from mvloma_ros.frontend.solver import StarSolver
from mvloma_ros.io.recordings.recording import Entry, Recording, readable_frames
from mvloma_ros.networks.catalogue import Model
from mvloma_ros.training.loop import Trainer
from mvloma_ros.training.tracks import TrackStars

logger = logging.getLogger(__name__)

DEFAULTS: dict[str, Any] = {"init": "mvloma-s", "steps": 400, "learning_rate": 2e-4, "ema": 0.98}
"""They replace those of training from scratch."""
_HELD_OUT_SHARE = 0.2
_LEAST_KEYFRAMES = 12


@dataclass(frozen=True)
class Showing:
    """How a model does on the held-out frames."""

    edges: int
    ok: int
    failed: int
    inliers: int
    matches: int

    @classmethod
    def of(cls, stars: Iterable[Star]) -> "Showing":
        estimates = [edge.estimate for star in stars for edge in star.edges]
        statuses = Counter(estimate.status for estimate in estimates)
        inliers = sum(int(estimate.inliers.sum()) for estimate in estimates)
        matches = sum(len(estimate.inliers) for estimate in estimates)
        return cls(len(estimates), statuses[Status.OK], statuses[Status.FAILED], inliers, matches)

    def __str__(self) -> str:
        return (
            f"{self.ok} of {self.edges} edges ok, {self.failed} failed; "
            f"{self.inliers / max(self.edges, 1):.1f} inliers an edge, "
            f"{self.inliers / max(self.matches, 1):.1%} of the matches"
        )


def adapt(settings: TrainingSettings, recording: Recording, folder: Path) -> Trainer:
    """Writes adaptation.json beside the model."""
    if Model.find(settings.init).architecture.matcher != "star":
        raise InputError(f"{settings.init} is pairwise, and adapting needs a star model as --init")
    split = _first_held_out(recording)
    solver = _solver(settings, settings.init)
    before = Showing.of(_stars(solver, islice(recording, split, None), "Judging"))
    learned_from = _stars(solver, islice(recording, split), "Labelling")
    size, matcher = (settings.width, settings.height), solver.matcher
    tracks = TrackStars(learned_from, size, matcher.max_size, matcher.uses_colour)
    del solver, matcher
    logger.info("Learning from %d stars", len(tracks))
    trainer = Trainer(settings, folder, tracks)
    trainer.run()
    if trainer.group.leads:
        solver = _solver(settings, str(folder))
        after = Showing.of(_stars(solver, islice(recording, split, None), "Judging"))
        report = {"format_version": 1, "before": asdict(before), "after": asdict(after)}
        with replacing(folder / "adaptation.json") as scratch:
            scratch.write_text(json.dumps(report, indent=2) + "\n")
        print(f"On the held-out frames\n  before: {before}\n  after:  {after}")
        if after.inliers <= before.inliers or after.failed > before.failed:
            print(f"That is no clear gain; keep {settings.init}")
    return trainer


def _first_held_out(recording: Recording) -> int:
    """The share is of keyframes, since many recordings end with the robot at rest."""
    gauge, keyframes = MotionGauge(Settings.model_fields["keyframe_motion"].default), []
    for place, entry in enumerate(recording):
        with suppress(InputError):  # a damaged frame is left out, as in replay
            if gauge.is_keyframe(entry.load().image):
                keyframes.append(place)
    if len(keyframes) < _LEAST_KEYFRAMES:
        raise InputError(
            f"adapting needs {_LEAST_KEYFRAMES} keyframes, and the recording has {len(keyframes)}; "
            "the camera must move for longer"
        )
    return keyframes[int(len(keyframes) * (1 - _HELD_OUT_SHARE))]


def _solver(settings: TrainingSettings, model: str) -> StarSolver:
    runtime = settings.model_dump(include=set(RuntimeSettings.model_fields))
    return StarSolver(Settings(model=model, **runtime))


def _stars(solver: StarSolver, entries: Iterable[Entry], task: str) -> Iterator[Star]:
    frames = tqdm(readable_frames(entries, Counter()), task, unit="frame", disable=None)
    return (star for star in FrontEnd(solver).stars(frames) if star.edges)
