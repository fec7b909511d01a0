"""Where a star's centre is, given where its neighbours are. The tracker and the map both ask."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from mvloma_ros.core.estimate import Scale, Status
from mvloma_ros.core.local_map import MIN_SHARED_DEPTHS, Placed, typical_depth
from mvloma_ros.core.map import Link
from mvloma_ros.core.matches import Matches
from mvloma_ros.core.pose import Array, Pose
from mvloma_ros.core.star import Edge, Key, Keyframe, Star
from mvloma_ros.geometry import ransac
from mvloma_ros.geometry.observations import Observations

# An ambiguous edge counts if it has this many inliers. Its covariance does not cover its rival
# pose, so its deviations are widened by a factor, and by a share of its motion.
_AMBIGUOUS_INLIERS = 50
_AMBIGUOUS_FACTOR, _AMBIGUOUS_SHARE = 3.0, 0.1
_LENGTH_SHARE = 0.01
"""What a good calibration leaves over, as a share of the translation."""
_HIDDEN_TRAVEL = 0.02
"""In scene depths: the least travel that a rotation may hide."""
# Deviations of the log ratio of two keyframes' units: from depth images, from shared points, and
# from nothing but the guess that both scenes are equally far.
_METRIC_SIGMA, _MEASURED_SIGMA, _GUESSED_SIGMA = 1e-4, 0.02, 0.5
# Two poses this close, in scene depths and in radians, cannot mean two different places.
_NEAR_SHIFT, _NEAR_ROTATION = 0.1, np.radians(5)
_PNP_POINTS = 30
"""With fewer, the depths' own errors decide the pose."""
_PNP_THRESHOLD = 0.01
"""In focal lengths. It allows for the depths' errors, and for keypoints beside the matches."""


@dataclass(frozen=True)
class Joint:
    """An edge, and the pose of the centre that it alone gives."""

    edge: Edge
    world_from_camera: Pose
    link: Link

    @property
    def trusted(self) -> bool:
        return self.edge.estimate.status is Status.OK

    @property
    def sure(self) -> bool:
        """A turn on the spot is no less certain, though it gives no length."""
        return self.edge.estimate.status is not Status.AMBIGUOUS


@dataclass(frozen=True)
class Placement:
    center: Placed
    unit: float
    """The length in the world of a translation of 1 in the star."""
    joints: list[Joint]
    """Those that agree on that pose, the surest first."""


def is_usable(edge: Edge) -> bool:
    if edge.estimate.status is Status.AMBIGUOUS:
        return bool(edge.estimate.inliers.sum() >= _AMBIGUOUS_INLIERS)
    return edge.estimate.status is not Status.FAILED


def best_edge(star: Star) -> Edge | None:
    """Its neighbour can begin a chain, if none of the neighbours' own stars was heard."""
    edges = filter(is_usable, star.edges_in_run)
    return max(edges, key=lambda edge: int(edge.estimate.inliers.sum()), default=None)


def are_near(first: Pose, second: Pose, depth: float, slack: float = 0.0) -> bool:
    """`slack` allows that many scene depths more."""
    shift = np.linalg.norm(first.translation - second.translation) / depth
    rotation = np.radians(first.rotation_angle_to(second))
    return bool(shift < _NEAR_SHIFT + slack and rotation < _NEAR_ROTATION)


def place(star: Star, neighbors: Mapping[Key, Placed], metric: bool) -> Placement | None:
    """`neighbors` share one frame, which is in metres if `metric`. None if no edge reaches them."""
    center = star.center
    edges = [edge for edge in star.edges if edge.neighbor in neighbors and is_usable(edge)]
    if any(map(_has_length, edges)):
        # One that is in doubt, and could not join the star's scale either, is mostly wrong.
        edges = [e for e in edges if _has_length(e) or e.estimate.status is not Status.AMBIGUOUS]
    if not edges:
        return None
    others, in_metres = [neighbors[edge.neighbor] for edge in edges], metric and center.metric
    own_depth = typical_depth(center.inverse_depths)
    units = [1.0] * len(edges) if in_metres else _units(center, edges, others)
    measured = [unit for unit in units if unit]
    unit = float(np.median(measured)) if measured else others[0].depth / (own_depth or 1)
    depth = unit * own_depth if own_depth else others[0].depth
    sigma = _METRIC_SIGMA if in_metres else _MEASURED_SIGMA
    joints = [
        _joint(edge, other, own or unit, depth, sigma if own else _GUESSED_SIGMA)
        for edge, other, own in zip(edges, others, units, strict=True)
    ]
    if not any(joint.trusted and _has_length(joint.edge) for joint in joints):
        joints = [_resected(center, x, other) for x, other in zip(joints, others, strict=True)]
    joints = _consensus(joints, depth)
    inverse_depths = (center.inverse_depths / unit).astype(np.float32)
    placed = Placed(
        center.key, center.stamp_ns, center.camera, _mean_pose(joints), inverse_depths, depth
    )
    return Placement(placed, unit, joints)


def _has_length(edge: Edge) -> bool:
    return edge.estimate.scale is not Scale.UNIT


def _units(center: Keyframe, edges: Sequence[Edge], others: Sequence[Placed]) -> list[float | None]:
    """The star's unit by each edge: the ratio of the depths that both ends give their points."""
    points, units = center.points(), []
    for edge, other in zip(edges, others, strict=True):
        matches, inliers = edge.matches, edge.estimate.inliers
        assert edge.estimate.neighbor_from_center is not None
        depths = edge.estimate.neighbor_from_center.apply(points[matches.center_indices[inliers]])
        ratios = depths[:, 2] * other.inverse_depths_at(matches.neighbor_indices[inliers])
        ratios = ratios[ratios > 0]
        enough = _has_length(edge) and len(ratios) >= MIN_SHARED_DEPTHS
        units.append(1 / float(np.median(ratios)) if enough else None)
    return units


def _joint(edge: Edge, other: Placed, unit: float, depth: float, scale_sigma: float) -> Joint:
    estimate = edge.estimate
    pose, parallax = estimate.neighbor_from_center, float(np.radians(estimate.parallax))
    assert pose is not None
    translation, rotation = np.sqrt(estimate.covariance.diagonal().reshape(2, 3).mean(1)).tolist()
    if estimate.status is Status.ROTATION_ONLY:
        translation = max(3 * parallax, _HIDDEN_TRAVEL)
    elif _has_length(edge):
        pose, translation = pose.scaled(unit), translation * unit / depth
    else:  # in scene depths, its length is about its parallax
        pose, translation = pose.scaled(parallax * depth), parallax / 2
    length = float(np.linalg.norm(pose.translation)) / depth
    translation += _LENGTH_SHARE * length
    if estimate.status is Status.AMBIGUOUS:
        translation = _AMBIGUOUS_FACTOR * translation + _AMBIGUOUS_SHARE * length
        rotation = _AMBIGUOUS_FACTOR * rotation + _AMBIGUOUS_SHARE * parallax
    link = Link(max(rotation, 1e-5), max(translation, 1e-5), scale_sigma)
    return Joint(edge, other.world_from_camera @ pose, link)


def _resected(center: Keyframe, joint: Joint, other: Placed) -> Joint:
    """By PnP, if the neighbour has the depths. They settle what two views alone left open."""
    matches = joint.edge.matches
    backwards = Matches(
        matches.neighbor_indices,
        matches.center_indices,
        matches.neighbor_pixels,
        matches.center_pixels,
        matches.confidence,
        matches.sigma,
    )
    seen = Observations.of(backwards, other.camera, center.camera, 1, joint.edge.estimate.inliers)
    inverse_depths: Array = other.inverse_depths_at(seen.tracks) * seen.center[:, 2]
    known = inverse_depths > 0
    if known.sum() < _PNP_POINTS:
        return joint
    threshold = _PNP_THRESHOLD * seen.focal
    pose = ransac.absolute_pose(seen, known, inverse_depths, threshold)
    errors = np.sqrt(seen.squared_errors(pose, np.nan_to_num(inverse_depths))) * seen.sigma
    if not np.median(errors[known]) < threshold:
        return joint
    return replace(joint, world_from_camera=other.world_from_camera @ pose.inverse())


def _consensus(joints: list[Joint], depth: float) -> list[Joint]:
    """The group around one of them with the most trusted edges, and then the most inliers."""
    joints = sorted(joints, key=lambda joint: joint.link.variance)
    best: list[Joint] = []
    for first in joints:
        pose = first.world_from_camera
        group = [
            x for x in joints if are_near(pose, x.world_from_camera, depth, x.link.translation)
        ]
        best = max(best, group, key=_votes)
        if len(best) == len(joints):
            break
    return best


def _votes(joints: list[Joint]) -> tuple[int, int]:
    inliers = sum(int(joint.edge.estimate.inliers.sum()) for joint in joints)
    return sum(joint.trusted for joint in joints), inliers


def _mean_pose(joints: Sequence[Joint]) -> Pose:
    poses = np.array([joint.world_from_camera.matrix for joint in joints])
    weights = np.array([(joint.link.rotation, joint.link.translation) for joint in joints]) ** -2
    rotation = Rotation.from_matrix(poses[:, :, :3]).mean(weights[:, 0])
    return Pose(rotation.as_matrix(), np.average(poses[:, :, 3], 0, weights[:, 1]))
