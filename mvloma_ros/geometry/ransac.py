"""The calls into PoseLib, which sees an edge through pinholes. Thresholds are in working pixels."""

import numpy as np
import poselib

from mvloma_ros.core.pose import Array, Mask, Pose
from mvloma_ros.geometry.observations import Observations
from mvloma_ros.geometry.pinholes import Pinholes

# PoseLib's own limits spend 20 ms on an easy edge, and half a second on a hopeless one.
_SAMPLING = {"min_iterations": 50, "max_iterations": 500, "progressive_sampling": True}
_PLANE_SAMPLE = 150
_PNP_SAMPLE = 100


def _pinhole(focal: float) -> poselib.Camera:
    return poselib.Camera("SIMPLE_PINHOLE", [focal, 0, 0], 0, 0)


def _polish(threshold: float) -> dict[str, float]:
    return {"loss_scale": threshold / 2, "max_iterations": 20}


def relative_pose(
    edge: Observations, threshold: float, use: slice = slice(None), most: int | None = None
) -> Pose:
    """Five-point RANSAC: `neighbor_from_center`, with a unit translation."""
    camera, seen = _pinhole(edge.focal), Pinholes.of(edge, use, most)
    pose, _ = poselib.estimate_relative_pose(
        seen.center * edge.focal,
        seen.neighbor * edge.focal,
        camera,
        camera,
        {"max_epipolar_error": threshold, **_SAMPLING},
        _polish(threshold),
    )
    return unit_length(seen.between_cameras(Pose(pose.R, pose.t)))


def polish(edge: Observations, pose: Pose, among: Mask, threshold: float) -> Pose:
    """The nearest minimum of the epipolar error, with a unit translation."""
    start, camera, seen = poselib.CameraPose(), _pinhole(edge.focal), Pinholes.of(edge, among)
    pose = seen.between_pinholes(pose)
    start.R, start.t = pose.rotation, pose.translation
    pixels = seen.center * edge.focal, seen.neighbor * edge.focal
    found, _ = poselib.refine_relative_pose(*pixels, start, camera, camera, _polish(threshold))
    return unit_length(seen.between_cameras(Pose(found.R, found.t)))


def absolute_pose(edge: Observations, among: Mask, inverse_depths: Array, threshold: float) -> Pose:
    """Three-point RANSAC: `neighbor_from_center`, given those matches' `inverse_depths` [M]."""
    options = {"max_reproj_error": threshold, **_SAMPLING, "min_iterations": 30}
    seen = Pinholes.of(edge, among, _PNP_SAMPLE)
    points = edge.center[seen.kept] / inverse_depths[seen.kept, None]
    pose, _ = poselib.estimate_absolute_pose(
        seen.neighbor * edge.focal, points, _pinhole(edge.focal), options, _polish(threshold)
    )
    return seen.from_neighbor.inverse() @ Pose(pose.R, pose.t)


def plane_poses(edge: Observations, among: Mask, threshold: float) -> tuple[list[Pose], float]:
    """The poses, at unit length, that explain the dominant plane, and the share that lies on it."""
    seen = Pinholes.of(edge, among, _PLANE_SAMPLE)
    if len(seen.kept) < 4:
        return [], 0.0
    homography, result = poselib.estimate_homography(
        seen.center,
        seen.neighbor,
        {"max_reproj_error": threshold / edge.focal, "min_iterations": 10, "max_iterations": 30},
        {"loss_scale": threshold / edge.focal / 2, "max_iterations": 5},
    )
    poses, _ = poselib.motion_from_homography(homography * np.sign(np.linalg.det(homography)))
    found = (Pose(pose.R, pose.t) for pose in poses if np.isfinite(pose.t).all() and pose.t.any())
    share = result["num_inliers"] / len(seen.kept)
    return [unit_length(seen.between_cameras(pose)) for pose in found], share


def unit_length(pose: Pose) -> Pose:
    return pose.scaled(1 / max(float(np.linalg.norm(pose.translation)), 1e-30))
