"""From a fitted pose to a status: a pose is `ok` only if its own uncertainty is small."""

import numpy as np

from mvloma_ros.config import PoseSettings
from mvloma_ros.geometry.estimate import UNKNOWN_VARIANCE, Estimate, Scale, Status
from mvloma_ros.geometry.observations import Observations
from mvloma_ros.geometry.pose import Array, Mask, Pose, angles_between
from mvloma_ros.geometry.turn import could_be_shutter
from mvloma_ros.geometry.two_view import fitting, is_supported

# The largest standard deviations of an `ok` edge, in degrees, and the multiple at which it fails.
_OK_ROTATION_SIGMA = 2.0
_OK_DIRECTION_SIGMA = 4.0
_FAILED_DOUBT = 4.0
# Errors of nearby matches are not independent, as the normal equations assume.
_INFLATION = 2.0


def judge(
    edge: Observations,
    pose: Pose,
    squared_errors: Array,
    covariance: Array,
    scale: Scale,
    stretch: float,
    settings: PoseSettings,
) -> Estimate:
    """`stretch` takes the translation to the unit that `scale` names."""
    inliers = fitting(edge, squared_errors, settings)
    factors = np.repeat([stretch, 1.0], 3)
    pose, covariance = pose.scaled(stretch), covariance * np.outer(factors, factors) * _INFLATION
    doubt = _degrees(covariance[3:, 3:]) / _OK_ROTATION_SIGMA
    if scale is not Scale.METRIC:
        squared_length = pose.translation @ pose.translation + 1e-30
        across = np.eye(3) - np.outer(pose.translation, pose.translation) / squared_length
        of_direction = across @ covariance[:3, :3] @ across / squared_length
        doubt = max(doubt, _degrees(of_direction) / _OK_DIRECTION_SIGMA)
    if doubt > _FAILED_DOUBT or not is_supported(edge, inliers, settings):
        return Estimate.failed(edge.matches)
    unsure = doubt > 1 or (scale is not Scale.METRIC and could_be_shutter(edge, pose, inliers))
    status, parallax = Status.AMBIGUOUS if unsure else Status.OK, _parallax(edge, pose, inliers)
    return Estimate(status, scale, pose, edge.expand(inliers), covariance, parallax)


def judge_turn(edge: Observations, turn: Pose, inliers: Mask) -> Estimate:
    """The estimate of an edge that a rotation alone explains."""
    rays = edge.neighbor[inliers] / np.linalg.norm(edge.neighbor[inliers], axis=1)[:, None]
    parallax = _parallax(edge, turn, inliers)
    noise = max(np.radians(parallax), 0.1 / edge.focal)
    information = (len(rays) * np.eye(3) - rays.T @ rays) / noise**2
    # A translation too small to see still biases the rotation by a few times the residual.
    covariance = UNKNOWN_VARIANCE * np.eye(6)
    covariance[3:, 3:] = np.linalg.inv(information + np.eye(3)) + (3 * noise) ** 2 * np.eye(3)
    if _degrees(covariance[3:, 3:]) > _OK_ROTATION_SIGMA:
        return Estimate.failed(edge.matches)
    return Estimate(
        Status.ROTATION_ONLY, Scale.UNIT, turn, edge.expand(inliers), covariance, parallax
    )


def _degrees(covariance: Array) -> float:
    """The largest standard deviation of a 3x3 covariance in radians."""
    if not np.isfinite(covariance).all():
        return np.inf
    return float(np.degrees(np.abs(np.linalg.eigvalsh(covariance)).max() ** 0.5))


def _parallax(edge: Observations, pose: Pose, inliers: Mask) -> float:
    turned = edge.center[inliers] @ pose.rotation.T
    return float(np.median(angles_between(turned, edge.neighbor[inliers])))
