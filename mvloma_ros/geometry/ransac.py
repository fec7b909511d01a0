"""The calls into PoseLib. Thresholds are in working pixels."""

import numpy as np
import poselib

from mvloma_ros.geometry.observations import Observations
from mvloma_ros.geometry.pose import Array, Mask, Pose

# PoseLib's own limits spend 20 ms on an easy edge, and half a second on a hopeless one.
_SAMPLING = {"min_iterations": 50, "max_iterations": 500, "progressive_sampling": True}
_PLANE_SAMPLE = 150


def _pinhole(focal: float) -> poselib.Camera:
    return poselib.Camera("SIMPLE_PINHOLE", [focal, 0, 0], 0, 0)


def _polish(threshold: float) -> dict[str, float]:
    return {"loss_scale": threshold / 2, "max_iterations": 20}


def relative_pose(edge: Observations, threshold: float, use: slice = slice(None)) -> Pose:
    """Five-point RANSAC: `neighbor_from_center`, with a unit translation."""
    camera = _pinhole(edge.focal)
    pose, _ = poselib.estimate_relative_pose(
        edge.center[use, :2] * edge.focal,
        edge.neighbor[use, :2] * edge.focal,
        camera,
        camera,
        {"max_epipolar_error": threshold, **_SAMPLING},
        _polish(threshold),
    )
    return unit_length(Pose(pose.R, pose.t))


def polish(edge: Observations, pose: Pose, among: Mask, threshold: float) -> Pose:
    """The nearest minimum of the epipolar error, with a unit translation."""
    start, camera = poselib.CameraPose(), _pinhole(edge.focal)
    start.R, start.t = pose.rotation, pose.translation
    pixels = (rays[among, :2] * edge.focal for rays in (edge.center, edge.neighbor))
    found, _ = poselib.refine_relative_pose(*pixels, start, camera, camera, _polish(threshold))
    return unit_length(Pose(found.R, found.t))


def absolute_pose(points: Array, rays: Array, focal: float, threshold: float) -> Pose:
    """Three-point RANSAC: the pose of a camera that sees `points` [M, 3] along `rays` [M, 3]."""
    options = {"max_reproj_error": threshold, **_SAMPLING, "min_iterations": 30}
    pose, _ = poselib.estimate_absolute_pose(
        rays[:, :2] * focal, points, _pinhole(focal), options, _polish(threshold)
    )
    return Pose(pose.R, pose.t)


def plane_poses(edge: Observations, among: Mask, threshold: float) -> tuple[list[Pose], float]:
    """The poses, at unit length, that explain the dominant plane, and the share that lies on it."""
    use = np.flatnonzero(among)[:: among.sum() // _PLANE_SAMPLE + 1]
    homography, result = poselib.estimate_homography(
        edge.center[use, :2],
        edge.neighbor[use, :2],
        {"max_reproj_error": threshold / edge.focal, "min_iterations": 10, "max_iterations": 30},
        {"loss_scale": threshold / edge.focal / 2, "max_iterations": 5},
    )
    poses, _ = poselib.motion_from_homography(homography * np.sign(np.linalg.det(homography)))
    found = (Pose(pose.R, pose.t) for pose in poses if np.isfinite(pose.t).all() and pose.t.any())
    return [unit_length(pose) for pose in found], result["num_inliers"] / len(use)


def unit_length(pose: Pose) -> Pose:
    return pose.scaled(1 / max(float(np.linalg.norm(pose.translation)), 1e-30))
