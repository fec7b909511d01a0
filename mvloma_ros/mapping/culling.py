"""Dropping a keyframe that shows what one from an earlier visit shows."""

from collections.abc import Collection

import numpy as np

from mvloma_ros.core.map import Anchored, Map, joined

EARLIER_VISIT = 12
"""Keyframes closer than this in a run belong to one pass, and to the matcher's window."""
_SAME_VIEW, _SAME_IMAGE = 0.25, 0.2
"""Rotation in radians with shift in scene depths, and what they move the image by, in its widths.
Within both, the matcher finds most points of one view in the other."""
_MIN_VIEWS = 3
"""A landmark that is left with fewer has nothing to check it, and goes with its host."""


def twin(atlas: Map, number: int, later: Collection[int]) -> int | None:
    """The nearest keyframe of an earlier visit, if it makes this one redundant. `later` ones may
    yet be culled themselves."""
    keyframe = atlas.keyframes[number]
    run_id, pose = keyframe.key.run_id, keyframe.world_from_camera
    others = [
        other
        for other in atlas.around(atlas.links[number]).difference(later)
        if atlas.keyframes[other].snapshot
        and (other <= number - EARLIER_VISIT or atlas.keyframes[other].key.run_id != run_id)
    ]
    if not others:
        return None
    poses = np.array([atlas.keyframes[other].world_from_camera.matrix for other in others])
    rotations = np.linalg.norm(poses[:, :, :3] - pose.rotation, axis=(1, 2)) / 2**0.5
    shifts = np.linalg.norm(poses[:, :, 3] - pose.translation, axis=1) / keyframe.depth
    distances = np.hypot(rotations, shifts)
    limit = min(_SAME_VIEW, _SAME_IMAGE * keyframe.camera.width / keyframe.camera.fx)
    return others[distances.argmin()] if distances.min() < limit else None


def cull(atlas: Map, number: int, anchor: int, later: Collection[int]) -> None:
    """Its pose follows the `anchor`, which takes over its links. `later` keyframes may have
    inherited its landmarks."""
    keyframe, kept = atlas.keyframes[number], atlas.keyframes[anchor]
    _rehost(atlas, number, sorted(atlas.around([number, *later]) - {number}))
    links = atlas.links[number]
    to_anchor = links.get(anchor) or max(links.values(), key=lambda link: link.variance)
    for other, link in links.items():
        if other != anchor and other not in atlas.links[anchor]:
            atlas.link(anchor, other, link.chained(to_anchor))
    offset = kept.world_from_camera.inverse() @ keyframe.world_from_camera
    atlas.anchored[keyframe.key] = Anchored(
        keyframe.stamp_ns, anchor, offset.scaled(1 / kept.depth)
    )
    atlas.remove(number)
    if keyframe.look_alike:
        atlas.update(anchor, look_alike=True)


def _rehost(atlas: Map, number: int, observers: list[int]) -> None:
    """Each of its landmarks goes to the oldest keyframe that sees it."""
    keyframe = atlas.keyframes[number]
    hosted = keyframe.observations[keyframe.observations["host"] == number]
    seen = {}
    for other in observers:
        rows = atlas.keyframes[other].observations
        slots = np.flatnonzero(rows["host"] == number)
        slots = slots[np.isin(rows["landmark"][slots], hosted["landmark"])]
        if len(slots):
            seen[other] = slots, np.searchsorted(hosted["landmark"], rows["landmark"][slots])
    hosts, views = np.full(len(hosted), -1), np.zeros(len(hosted), int)
    for other, (_, at) in reversed(seen.items()):
        hosts[at], views[at] = other, views[at] + 1
    for other, (slots, at) in seen.items():
        observer = atlas.keyframes[other]
        rows, pose = joined([observer.observations]), observer.world_from_camera.inverse()
        pose, inverse_depths = pose @ keyframe.world_from_camera, hosted["inverse_depth"][at]
        points = hosted["ray"][at] @ pose.rotation.T + np.outer(inverse_depths, pose.translation)
        lengths = np.linalg.norm(rows["ray"][slots], axis=1) / np.linalg.norm(points, axis=1)
        rows["host"][slots], rows["known"][slots] = hosts[at], hosted["known"][at]
        rows["inverse_depth"][slots] = inverse_depths * lengths
        atlas.update(other, observations=np.delete(rows, slots[views[at] < _MIN_VIEWS]))
