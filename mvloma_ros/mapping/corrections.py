"""Changes to a whole map: a new frame, a new lens, and results that were found on a copy."""

from dataclasses import replace

import numpy as np

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.local_map import Similarity
from mvloma_ros.core.map import Map, MapKeyframe, through_lens
from mvloma_ros.core.pose import Pose


def move_submap(atlas: Map, submap: int, by: Similarity, into: int) -> None:
    numbers = atlas.submaps.pop(submap)
    for number in numbers:
        atlas.keyframes[number] = replace(atlas.keyframes[number].moved(by), submap=into)
    atlas.submaps[into] |= numbers
    if submap != into:
        atlas.metric.discard(submap)


def make_metric(atlas: Map, submap: int, metres: float) -> None:
    """One of its units is that many `metres`. Its first camera stays where it is."""
    first = atlas.keyframes[next(iter(atlas.submaps[submap]))].world_from_camera.translation
    move_submap(atlas, submap, Similarity(Pose(np.eye(3), (1 - metres) * first), metres), submap)
    atlas.metric.add(submap)


def merge(atlas: Map, kept: int, moved: int, kept_from_moved: Similarity) -> None:
    was_metric = moved in atlas.metric
    move_submap(atlas, moved, kept_from_moved, kept)
    if was_metric and kept not in atlas.metric:
        make_metric(atlas, kept, 1 / kept_from_moved.scale)


def with_lens(keyframe: MapKeyframe, lens: Camera) -> MapKeyframe:
    rows = through_lens(keyframe.observations, lens)
    return replace(keyframe, observations=rows[np.isfinite(rows["ray"][:, 2])])


def set_lens(atlas: Map, camera: Camera, lens: Camera) -> None:
    atlas.lenses[camera] = lens
    for number, keyframe in atlas.keyframes.items():
        if keyframe.camera == camera:
            atlas.keyframes[number] = with_lens(keyframe, lens)


def adopt(atlas: Map, before: Map, after: Map) -> None:
    """`before` is an earlier copy of `atlas`, and `after` what slow work made of that.

    A keyframe that has changed since takes the same correction as its copy. A new one takes that
    of the keyframe to which it is most surely linked.
    """
    sources: dict[int, int] = {}
    for number, keyframe in atlas.keyframes.items():
        if keyframe is before.keyframes.get(number):
            atlas.keyframes[number], sources[number] = after.keyframes[number], number
            continue
        links = atlas.links[number]
        others = sorted(links.keys() & sources.keys(), key=lambda other: links[other].variance)
        if number in before.keyframes or others:
            sources[number] = source = number if number in before.keyframes else sources[others[0]]
            old, new = before.keyframes[source], after.keyframes[source]
            keyframe = keyframe.moved(Similarity.between(old, new, old.submap in before.metric))
        if (lens := after.lenses.get(keyframe.camera)) not in (None, atlas.lens(keyframe)):
            keyframe = with_lens(keyframe, lens or keyframe.camera)
        atlas.keyframes[number] = keyframe
    atlas.lenses |= after.lenses
    atlas.focal_sigmas |= after.focal_sigmas
