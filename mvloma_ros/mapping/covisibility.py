"""Which keyframes see what a given one sees. It follows links, so the map's size is no cost."""

from functools import cache

import numpy as np

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.map import Map, MapKeyframe, Rows
from mvloma_ros.core.pose import Array
from mvloma_ros.geometry.reprojection import MAX_ROW

_SAMPLE = 48
"""Points. They tell an overlap to within a tenth."""
_MIN_OVERLAP = 0.25
"""With less, an edge has few inliers, and all in one corner."""
# The matcher finds most points that are seen from within this angle, and this ratio of distances.
_MAX_ANGLE, _MAX_ZOOM = np.radians(35), 2.0
_MOST_VISITED = 150
"""It bounds the time, where a camera has hovered for long."""


def placed_landmarks(keyframe: MapKeyframe) -> tuple[Rows, Array]:
    """Its observations of the landmarks whose depth is well known, and their positions, with
    its rolling shutter undone."""
    rows = keyframe.observations
    inverse_depths = keyframe.inverse_depths_at(rows["keypoint"]) * rows["ray"][:, 2]
    known = (inverse_depths > 0) & (rows["keypoint"] >= 0)
    points = rows["ray"][known] / inverse_depths[known, None]
    down = ((rows["pixel"][known, 1:] - keyframe.camera.cy) / keyframe.camera.fy).clip(
        -MAX_ROW, MAX_ROW
    )
    points = points - down * (np.cross(keyframe.shutter[3:], points) + keyframe.shutter[:3])
    return rows[known], keyframe.world_from_camera.apply(points)


def covisible(atlas: Map, number: int) -> list[int]:
    """The others that overlap it, the oldest first."""
    keyframe = atlas.keyframes[number]
    points = placed_landmarks(keyframe)[1]
    if len(points) < _SAMPLE // 2:  # it has turned on the spot, and knows only directions
        points = keyframe.world_from_camera.apply(keyframe.observations["ray"] * keyframe.depth)
    points = points[:: max(1, len(points) // _SAMPLE)]
    found, visited, frontier = [], {number}, list(atlas.links[number])
    while frontier and len(points) and len(visited) < _MOST_VISITED:
        visited.update(frontier)
        overlaps = _overlaps(keyframe, points, [atlas.keyframes[other] for other in frontier])
        overlapping = np.compress(overlaps >= _MIN_OVERLAP, frontier).tolist()
        found += overlapping
        frontier = sorted(atlas.around(overlapping) - visited)
    return sorted(found, key=lambda other: atlas.keyframes[other].key)


def _overlaps(keyframe: MapKeyframe, points: Array, others: list[MapKeyframe]) -> Array:
    poses = np.array([other.world_from_camera.matrix for other in others])
    ours, theirs = points - keyframe.world_from_camera.translation, points - poses[:, None, :, 3]
    near, far = np.linalg.norm(ours, axis=-1), np.linalg.norm(theirs, axis=-1)
    alike = (ours * theirs).sum(-1) > np.cos(_MAX_ANGLE) * near * far
    alike &= (far < _MAX_ZOOM * near) & (near < _MAX_ZOOM * far)
    local = theirs @ poses[:, :, :3]
    angles = np.abs(np.arctan2(local[..., :2], local[..., 2:]))
    limits = np.array([_half_view(other.camera) for other in others])
    return np.asarray((alike & (angles < limits[:, None]).all(-1)).mean(1))


@cache
def _half_view(camera: Camera) -> Array:
    """[2] radians, across and down."""
    rays = camera.rays([(0, camera.cy), (camera.cx, 0)])
    return np.nan_to_num(np.abs(np.arctan2(rays.diagonal(), rays[:, 2])), nan=np.pi / 2)
