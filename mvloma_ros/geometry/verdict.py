"""From a fitted pose to a status: a pose is `ok` only if its own uncertainty is small."""

import numpy as np

from mvloma_ros.core.estimate import UNKNOWN_VARIANCE, Estimate, Scale, Status
from mvloma_ros.core.pose import Array, Mask, Pose, angles_between, directions
from mvloma_ros.core.settings import PoseSettings
from mvloma_ros.geometry.observations import Observations
from mvloma_ros.geometry.rotation import fit_rotation
from mvloma_ros.geometry.star_adjustment import EdgeFit
from mvloma_ros.geometry.two_view import MIN_CONFIDENCE, MIN_PARALLAX_SHARE, fitting, is_supported

# The largest standard deviations of an `ok` edge, in degrees, and the multiple that is hopeless.
_OK_ROTATION_SIGMA = 2.0
_OK_DIRECTION_SIGMA = 4.0
_HOPELESS = 4.0
# Scene depths of travel, for each radian that the optical axis swings, that an ordinary
# calibration error can fake.
_FAKE_TRAVEL = 0.25
# With less parallax than this between near and far, for each radian of swing, only perspective
# tells travel from a rotation. A shutter mimics that, so the direction must be known this well.
_FLAT_RELIEF = 0.15
_FLAT_DIRECTION_SIGMA = 1.0


def judge(
    edge: Observations, fit: EdgeFit, scale: Scale, stretch: float, settings: PoseSettings
) -> Estimate:
    """`stretch` takes the translation to the unit that `scale` names."""
    inliers = fitting(edge, fit.squared_errors, settings)
    factors = np.repeat([stretch, 1.0], 3)
    pose, covariance = fit.pose.scaled(stretch), fit.covariance * np.outer(factors, factors)
    uncertainty = _degrees(covariance[3:, 3:]) / _OK_ROTATION_SIGMA
    if uncertainty > _HOPELESS or not is_supported(edge, inliers, settings):
        return Estimate.failed(edge.matches)
    parallax = _parallax(edge, pose, inliers)
    median = float(parallax[len(parallax) // 2])
    uncertainty = max(uncertainty, _HOPELESS * MIN_CONFIDENCE / edge.confidence[inliers].sum())
    mimicked = False
    if scale is not Scale.METRIC:
        squared_length = pose.translation @ pose.translation + 1e-30
        across = np.eye(3) - np.outer(pose.translation, pose.translation) / squared_length
        direction = _degrees(across @ covariance[:3, :3] @ across / squared_length)
        most = np.radians(parallax[int(len(parallax) * (1 - MIN_PARALLAX_SHARE))]) * edge.focal
        if direction > _HOPELESS * _OK_DIRECTION_SIGMA or most < settings.inlier_threshold:
            rotation = judge_rotation(edge, fit_rotation(edge, inliers), inliers, hidden=median)
            if rotation.status is Status.ROTATION_ONLY:
                return rotation
        uncertainty = max(uncertainty, direction / _OK_DIRECTION_SIGMA)
        mimicked = _could_be_rotation(edge, pose, inliers, direction)
    status = Status.AMBIGUOUS if uncertainty > 1 or mimicked or fit.strained else Status.OK
    return Estimate(status, scale, pose, edge.expand(inliers), covariance, median)


def judge_rotation(
    edge: Observations, rotation: Pose, inliers: Mask, hidden: float = 0.0
) -> Estimate:
    """The estimate of an edge that a rotation alone explains, though it may hide that many
    degrees of parallax."""
    rays = directions(edge.neighbor[inliers])
    parallax = float(_parallax(edge, rotation, inliers)[len(rays) // 2])
    noise = max(np.radians(parallax), 0.1 / edge.focal)
    information = (len(rays) * np.eye(3) - rays.T @ rays) / noise**2
    # A translation too small to see still biases the rotation by a few times the residual.
    bias = max(3 * noise, np.radians(hidden))
    covariance = UNKNOWN_VARIANCE * np.eye(6)
    covariance[3:, 3:] = np.linalg.inv(information + np.eye(3)) + bias**2 * np.eye(3)
    if _degrees(covariance[3:, 3:]) > _OK_ROTATION_SIGMA:
        return Estimate.failed(edge.matches)
    flags = edge.expand(inliers)
    return Estimate(Status.ROTATION_ONLY, Scale.UNIT, rotation, flags, covariance, parallax)


def _could_be_rotation(
    edge: Observations, pose: Pose, inliers: Mask, direction_sigma: float
) -> bool:
    """Whether the translation may be a rotation, seen through a wrong lens or a rolling shutter."""
    travels = np.linalg.norm(pose.translation) * np.sort(edge.triangulate(pose)[0][inliers])
    far, middle, near = travels[np.array([1, 5, 9]) * len(travels) // 10]
    swing = np.arccos(min(pose.rotation[2, 2], 1.0))
    flat = near - far < _FLAT_RELIEF * swing and direction_sigma > _FLAT_DIRECTION_SIGMA
    return bool(flat or middle < _FAKE_TRAVEL * swing)


def _degrees(covariance: Array) -> float:
    """The largest standard deviation of a 3x3 covariance in radians."""
    if not np.isfinite(covariance).all():
        return np.inf
    return float(np.degrees(np.abs(np.linalg.eigvalsh(covariance)).max() ** 0.5))


def _parallax(edge: Observations, pose: Pose, inliers: Mask) -> Array:
    """Of each inlier, in degrees, smallest first."""
    return np.sort(angles_between(edge.center[inliers] @ pose.rotation.T, edge.neighbor[inliers]))
