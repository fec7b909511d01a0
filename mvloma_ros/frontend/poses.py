"""From a star's matches to estimates that the pictures and the depth images bear out."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from mvloma_ros.core.estimate import Estimate
from mvloma_ros.core.frame import Frame
from mvloma_ros.core.pose import Array
from mvloma_ros.core.settings import PoseSettings
from mvloma_ros.frontend.registration import RegistrationCheck, is_overruled
from mvloma_ros.frontend.verification import EdgeCheck
from mvloma_ros.geometry.depth_noise import measured
from mvloma_ros.geometry.star import estimate_star


@dataclass(frozen=True)
class Poses:
    """The fields are those of `Star`."""

    estimates: list[Estimate]
    inverse_depths: Array
    unexplained: int
    misregistered: bool


def verified_poses(
    frame: Frame,
    keypoints: NDArray[np.float32],
    checks: Sequence[EdgeCheck],
    settings: PoseSettings,
    inverse_depths: Array | None = None,
    registration: RegistrationCheck | None = None,
    pool: Executor | None = None,
) -> Poses:
    """Given the `inverse_depths` of the centre's keypoints, they stand in for a depth image."""
    edges = [check.observations for check in checks]
    estimate = partial(estimate_star, edges, len(keypoints), settings, pool=pool)
    monocular, misregistered = None, False
    if inverse_depths is not None:
        geometry = estimate(measured(inverse_depths))
    elif frame.depth is None or not edges:
        geometry = estimate()
    else:
        if registration and registration.is_due():
            registration.add(frame, keypoints, monocular := estimate())
        misregistered = bool(registration and registration.failed)
        if not misregistered:
            sensed = frame.inverse_depths_at(keypoints)
            geometry = estimate(measured(sensed))
            misregistered = geometry.is_metric and is_overruled(sensed, geometry.inverse_depths)
        if misregistered:
            geometry = monocular or estimate()
            geometry = replace(geometry, estimates=[e.as_ambiguous() for e in geometry.estimates])
    verdicts = [check.verified(e) for check, e in zip(checks, geometry.estimates, strict=True)]
    return Poses(
        [estimate for estimate, _ in verdicts],
        geometry.inverse_depths,
        sum(unexplained for _, unexplained in verdicts),
        misregistered,
    )
