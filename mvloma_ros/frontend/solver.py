"""From keyframes to a star of edges: features, matches, poses."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from mvloma_ros.core.estimate import Scale
from mvloma_ros.core.frame import Frame, Grey
from mvloma_ros.core.matches import Matches
from mvloma_ros.core.pose import Array
from mvloma_ros.core.settings import TUNABLE, MatcherSettings, Settings
from mvloma_ros.core.star import Edge, Key, Keyframe, StageTimes, Star
from mvloma_ros.frontend.mask import ViewMask
from mvloma_ros.frontend.picture import Picture, Sight
from mvloma_ros.frontend.poses import verified_poses
from mvloma_ros.frontend.registration import RegistrationCheck
from mvloma_ros.frontend.verification import edge_checks
from mvloma_ros.matching.star_matcher import Features, StarMatcher


@dataclass(frozen=True)
class View:
    """A keyframe with its features, which are computed once."""

    key: Key
    features: Features
    sight: Sight
    milliseconds: float

    @property
    def frame(self) -> Frame:
        return self.sight.frame


class StarSolver:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.retries = 0
        """How often a star ran out of GPU memory, and was matched in two halves."""
        self._mask = ViewMask(Path(settings.mask).expanduser()) if settings.mask else None
        self.matcher = StarMatcher(**settings.model_dump(include=set(MatcherSettings.model_fields)))
        self._pool = ThreadPoolExecutor(self.matcher.threads, "poses")
        cv2.setNumThreads(1)  # its images are small, and its threads would compete with torch's
        self._libraries = ThreadpoolController()

    def tune(self, settings: Settings) -> None:
        self.settings = self.settings.model_copy(update=settings.model_dump(include=set(TUNABLE)))
        self.matcher.max_keypoints = settings.max_keypoints
        self.matcher.min_confidence = settings.min_confidence

    def mask_of(self, frame: Frame) -> Grey | None:
        return self._mask.fitted(frame.image) if self._mask else None

    def view(
        self,
        frame: Frame,
        keyframe_id: int,
        run_id: int = 0,
        keypoints: NDArray[np.float32] | None = None,
        moving: Grey | None = None,
    ) -> View:
        """With `keypoints`, it has those and no others. None lies where the grid `moving` is 1."""
        start = time.perf_counter()
        mask = self.mask_of(frame) if keypoints is None else None
        if moving is not None:
            still = cv2.resize(1 - moving, frame.image.shape[::-1], interpolation=cv2.INTER_NEAREST)
            mask = np.asarray(still if mask is None else still * mask, np.uint8)
        features = self.matcher.extract(frame.pixels(self.matcher.uses_colour), mask, keypoints)
        sight = Sight.of(frame, Picture.of(frame.image, mask), float(features.pixel_size.mean()))
        return View(Key(run_id, keyframe_id), features, sight, 1e3 * (time.perf_counter() - start))

    def solve(
        self,
        center: View,
        neighbors: Sequence[View],
        inverse_depths: Array | None = None,
        registration: RegistrationCheck | None = None,
    ) -> Star:
        """Given the `inverse_depths` of the centre's keypoints, they stand in for a depth image.

        `registration` is what is known of the stream's depth images. This star adds to it.
        """
        start = time.perf_counter()
        matches = self._match(center.features, [view.features for view in neighbors])
        matched, frame, keypoints = time.perf_counter(), center.frame, center.features.keypoints
        # On matrices this small BLAS threads gain nothing, and they spin on after each call.
        with self._libraries.limit(limits=1, user_api="blas"):
            checks = edge_checks(center.sight, [view.sight for view in neighbors], matches)
            poses = verified_poses(
                frame, keypoints, checks, self.settings, inverse_depths, registration, self._pool
            )
        edges = [
            Edge(view.key, view.frame.stamp_ns, found, estimate)
            for view, found, estimate in zip(neighbors, matches, poses.estimates, strict=True)
        ]
        sensed = frame.inverse_depths_at(keypoints).astype(np.float32)
        if poses.misregistered or (registration and registration.failed):
            sensed[:] = np.nan
        keyframe = Keyframe(
            center.key,
            frame.stamp_ns,
            frame.frame_id,
            frame.camera,
            keypoints,
            poses.inverse_depths.astype(np.float32),
            any(estimate.scale is Scale.METRIC for estimate in poses.estimates),
            sensed,
        )
        times = StageTimes(
            center.milliseconds, 1e3 * (matched - start), 1e3 * (time.perf_counter() - matched)
        )
        frames = [view.frame for view in (center, *neighbors)]
        return Star(keyframe, edges, times, frames, poses.unexplained, poses.misregistered)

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
