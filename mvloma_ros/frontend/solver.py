"""From keyframes to a star of edges: features, matches, poses."""

import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from mvloma_ros.config import TUNABLE, MatcherSettings, Settings
from mvloma_ros.frame import Frame, Grey
from mvloma_ros.frontend.mask import ViewMask
from mvloma_ros.geometry.observations import Observations
from mvloma_ros.geometry.pose import Array
from mvloma_ros.geometry.reprojection import Depths
from mvloma_ros.geometry.star import estimate_star
from mvloma_ros.matches import Matches
from mvloma_ros.models.star_matcher import Features, StarMatcher
from mvloma_ros.star import Edge, Keyframe, StageTimes, Star

# A depth camera's error in inverse depth: a constant, in 1/m, and a share of the value.
_DEPTH_SIGMA = 0.003
_DEPTH_SHARE = 0.01


@dataclass(frozen=True)
class View:
    """A keyframe with its features, which are computed once."""

    keyframe: Keyframe
    features: Features
    milliseconds: float


class StarSolver:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.retries = 0
        """How often a star ran out of GPU memory, and was matched in two halves."""
        self._mask = ViewMask(Path(settings.mask).expanduser()) if settings.mask else None
        self.matcher = StarMatcher(**settings.model_dump(include=set(MatcherSettings.model_fields)))
        self._pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1), "poses")
        self._libraries = ThreadpoolController()

    def tune(self, settings: Settings) -> None:
        self.settings = self.settings.model_copy(update=settings.model_dump(include=set(TUNABLE)))
        self.matcher.max_keypoints = settings.max_keypoints
        self.matcher.min_confidence = settings.min_confidence

    def mask_of(self, frame: Frame) -> Grey | None:
        return self._mask.fitted(frame.image) if self._mask else None

    def view(
        self, frame: Frame, keyframe_id: int, keypoints: NDArray[np.float32] | None = None
    ) -> View:
        """With `keypoints`, it has those and no others."""
        start = time.perf_counter()
        mask = self.mask_of(frame) if keypoints is None else None
        features = self.matcher.extract(frame.pixels(self.matcher.uses_colour), mask, keypoints)
        keyframe = Keyframe(keyframe_id, frame, features.keypoints)
        return View(keyframe, features, 1e3 * (time.perf_counter() - start))

    def solve(
        self,
        center: View,
        neighbors: Sequence[View],
        run_id: int = 0,
        inverse_depths: Array | None = None,
    ) -> Star:
        """Given the `inverse_depths` of the centre's keypoints, they stand in for a depth image."""
        start = time.perf_counter()
        matches = self._match(center.features, [view.features for view in neighbors])
        matched = time.perf_counter()
        camera = center.keyframe.frame.camera
        observations = [
            Observations.of(
                found, camera, view.keyframe.frame.camera, float(view.features.pixel_size.mean())
            )
            for found, view in zip(matches, neighbors, strict=True)
        ]
        if inverse_depths is None:
            inverse_depths = sensed_inverse_depths(center.keyframe)
        measured = None if inverse_depths is None else _measured(inverse_depths)
        # On matrices this small BLAS threads gain nothing, and they spin on after each call.
        with self._libraries.limit(limits=1, user_api="blas"):
            geometry = estimate_star(
                observations, len(center.features), self.settings, measured, self._pool
            )
        edges = list(map(Edge, [view.keyframe for view in neighbors], matches, geometry.estimates))
        times = StageTimes(
            center.milliseconds, 1e3 * (matched - start), 1e3 * (time.perf_counter() - matched)
        )
        return Star(run_id, center.keyframe, edges, geometry.inverse_depths, times)

    def _match(self, center: Features, neighbors: list[Features]) -> list[Matches]:
        try:
            return self.matcher.match(center, neighbors)
        except torch.cuda.OutOfMemoryError:
            if len(neighbors) < 2:
                raise
        # Outside the handler, whose traceback would keep the tensors alive.
        self.retries += 1
        half = len(neighbors) // 2
        return self._match(center, neighbors[:half]) + self._match(center, neighbors[half:])


def sensed_inverse_depths(keyframe: Keyframe) -> Array | None:
    depth, image = keyframe.frame.depth, keyframe.frame.image
    if depth is None:
        return None
    x, y = ((keyframe.keypoints + 0.5) * depth.shape[1] / image.shape[1]).astype(int).T
    metres = depth[y.clip(max=len(depth) - 1), x].astype(np.float64)
    return 1 / np.where(metres > 0, metres, np.nan)


def _measured(inverse_depths: Array) -> Depths:
    known = np.isfinite(inverse_depths) & (inverse_depths > 0)
    inverse = np.where(known, inverse_depths, 0).astype(np.float64)
    return Depths(inverse, known / (_DEPTH_SIGMA**2 + (_DEPTH_SHARE * inverse) ** 2))
