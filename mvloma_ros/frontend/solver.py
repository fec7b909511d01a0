"""From keyframes to a star of edges: features, matches, poses."""

import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from threadpoolctl import ThreadpoolController

from mvloma_ros.config import MatcherSettings, Settings
from mvloma_ros.frame import Frame
from mvloma_ros.geometry.observations import Observations
from mvloma_ros.geometry.reprojection import Depths
from mvloma_ros.geometry.star import estimate_star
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
        self.matcher = StarMatcher(**settings.model_dump(include=set(MatcherSettings.model_fields)))
        self._pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1), "poses")
        self._libraries = ThreadpoolController()

    def view(self, frame: Frame, keyframe_id: int) -> View:
        start = time.perf_counter()
        features = self.matcher.extract(frame.pixels(self.matcher.uses_colour))
        keyframe = Keyframe(keyframe_id, frame, features.keypoints)
        return View(keyframe, features, 1e3 * (time.perf_counter() - start))

    def solve(self, center: View, neighbors: Sequence[View], run_id: int = 0) -> Star:
        start = time.perf_counter()
        matches = self.matcher.match(center.features, [view.features for view in neighbors])
        matched = time.perf_counter()
        camera = center.keyframe.frame.camera
        observations = [
            Observations.of(
                found, camera, view.keyframe.frame.camera, float(view.features.pixel_size.mean())
            )
            for found, view in zip(matches, neighbors, strict=True)
        ]
        measured = _measured_depths(center.keyframe)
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


def _measured_depths(keyframe: Keyframe) -> Depths | None:
    depth, image = keyframe.frame.depth, keyframe.frame.image
    if depth is None:
        return None
    x, y = ((keyframe.keypoints + 0.5) * depth.shape[1] / image.shape[1]).astype(int).T
    metres = depth[y.clip(max=len(depth) - 1), x].astype(np.float64)
    known = np.isfinite(metres) & (metres > 0)
    inverse = known / np.where(known, metres, 1)
    return Depths(inverse, known / (_DEPTH_SIGMA**2 + (_DEPTH_SHARE * inverse) ** 2))
