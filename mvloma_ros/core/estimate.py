"""What is known of an edge's pose, and how far to trust it."""

from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from mvloma_ros.core.pose import Array, Mask, Pose

UNKNOWN_VARIANCE = 1e6
"""Stands for infinity, which filters and JSON do not take."""


class Status(str, Enum):
    OK = "ok"
    ROTATION_ONLY = "rotation_only"
    """The rotation holds; the translation is unobservable, and zero."""
    AMBIGUOUS = "ambiguous"
    """Two poses fit; the likelier is given."""
    FAILED = "failed"


class Scale(str, Enum):
    """What the length of a translation means."""

    UNIT = "unit"
    STAR = "star"
    """One scale for all the star's edges that say so."""
    METRIC = "metric"


@dataclass(frozen=True)
class Estimate:
    status: Status
    scale: Scale
    neighbor_from_center: Pose | None
    """None if the edge failed."""
    inliers: Mask
    """[M], one for each match."""
    covariance: Array
    """[6, 6] of (dt, dtheta), where t + dt and exp(dtheta) R are the truth."""
    parallax: float
    """The median angle between the inliers' two rays, once rotation is removed, in degrees."""

    @classmethod
    def failed(cls, matches: int) -> "Estimate":
        covariance = UNKNOWN_VARIANCE * np.eye(6)
        return cls(Status.FAILED, Scale.UNIT, None, np.zeros(matches, bool), covariance, 0.0)

    def as_ambiguous(self) -> "Estimate":
        return replace(self, status=Status.AMBIGUOUS) if self.status is Status.OK else self
