"""From a fitted pose to a status: a pose is `ok` only if its own uncertainty is small."""

import numpy as np

from mvloma_ros.config import PoseSettings
from mvloma_ros.geometry.estimate import UNKNOWN_VARIANCE, Estimate, Scale, Status
from mvloma_ros.geometry.observations import Observations
from mvloma_ros.geometry.pose import Array, Mask, Pose, angles_between
from mvloma_ros.geometry.two_view import is_supported, within

# Standard deviations, in degrees, beyond which a rotation or a direction is not reported.
_MAX_ROTATION_SIGMA = 2.0
_MAX_DIRECTION_SIGMA = 5.0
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
    inliers = within(edge, squared_errors, 2**0.5 * settings.inlier_threshold)
    factors = np.repeat([stretch, 1.0], 3)
    pose, covariance = pose.scaled(stretch), covariance * np.outer(factors, factors) * _INFLATION
    if not (is_supported(inliers, settings) and _degrees(covariance[3:, 3:]) < _MAX_ROTATION_SIGMA):
        return Estimate.failed(len(edge.usable))
    if scale is not Scale.METRIC:
        squared_length = pose.translation @ pose.translation + 1e-30
        across = np.eye(3) - np.outer(pose.translation, pose.translation) / squared_length
        if _degrees(across @ covariance[:3, :3] @ across / squared_length) > _MAX_DIRECTION_SIGMA:
            return _rotation_only(edge, pose, inliers, covariance[3:, 3:])
    return Estimate(
        Status.OK, scale, pose, edge.expand(inliers), covariance, _parallax(edge, pose, inliers)
    )


def judge_turn(edge: Observations, turn: Pose, inliers: Mask) -> Estimate:
    """The estimate of an edge that a rotation alone explains."""
    rays = edge.neighbor[inliers] / np.linalg.norm(edge.neighbor[inliers], axis=1)[:, None]
    noise = max(np.radians(_parallax(edge, turn, inliers)), 0.1 / edge.focal)
    information = (len(rays) * np.eye(3) - rays.T @ rays) / noise**2
    # A translation too small to see still biases the rotation by a few times the residual.
    covariance = np.linalg.inv(information + np.eye(3)) + (3 * noise) ** 2 * np.eye(3)
    if _degrees(covariance) > _MAX_ROTATION_SIGMA:
        return Estimate.failed(len(edge.usable))
    return _rotation_only(edge, turn, inliers, covariance)


def _rotation_only(edge: Observations, pose: Pose, inliers: Mask, of_rotation: Array) -> Estimate:
    covariance = UNKNOWN_VARIANCE * np.eye(6)
    covariance[3:, 3:] = of_rotation
    turn, parallax = pose.scaled(0), _parallax(edge, pose, inliers)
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
