"""Adding a saved map to the one that a mapper has."""

import math
from dataclasses import replace
from functools import partial

from mvloma_ros.core.errors import InputError
from mvloma_ros.core.map import Map, MapKeyframe, joined
from mvloma_ros.core.star import Key
from mvloma_ros.core.tasks import Task
from mvloma_ros.mapping.corrections import with_lens
from mvloma_ros.mapping.mapper import Mapper


def load(mapper: Mapper, saved: Map) -> Task[list[int]]:
    """Its submaps stay apart until a place is recognised. Gives its keyframes' new numbers: none
    if they were all here already."""
    atlas, budget = mapper.atlas, mapper.budget
    if not saved.keyframes:
        raise InputError("the map is empty")
    stamps = saved.stamps()
    if stamps.items() <= atlas.stamps().items():
        return []
    needed = sum(k.snapshot.nbytes for k in saved.keyframes.values() if k.snapshot)
    needed += budget.bytes * bool(mapper.loaded)
    if needed > budget.limit_bytes:
        raise InputError(
            f"the map needs {math.ceil(needed / 2**20)} MiB; raise map_memory to open it whole"
        )
    first = mapper.new_numbers(max(saved.keyframes) + 1)
    first_landmark, atlas.landmark_count = (
        atlas.landmark_count,
        atlas.landmark_count + saved.landmark_count,
    )
    by_size = sorted(saved.submaps, key=lambda submap: -len(saved.submaps[submap]))
    submaps = {submap: mapper.new_submap() for submap in by_size}
    # Two replays both call their run 0.
    ours = atlas.stamps().keys()
    unused = max(key.run_id for key in (*ours, *stamps)) + 1
    taken = sorted({key.run_id for key in ours & stamps.keys()})
    runs = {run_id: unused + place for place, run_id in enumerate(taken)}
    for camera in {keyframe.camera for keyframe in atlas.keyframes.values()}:
        atlas.lenses.setdefault(camera, camera)
    atlas.lenses = saved.lenses | atlas.lenses
    atlas.focal_sigmas = saved.focal_sigmas | atlas.focal_sigmas
    lenses = dict(atlas.lenses)

    def renamed(key: Key) -> Key:
        return Key(runs.get(key.run_id, key.run_id), key.id)

    def renumbered(keyframe: MapKeyframe) -> MapKeyframe:
        rows, key, snapshot = (
            joined([keyframe.observations]),
            renamed(keyframe.key),
            keyframe.snapshot,
        )
        rows["landmark"] += first_landmark
        rows["host"] += first
        snapshot = snapshot and replace(snapshot, keyframe=replace(snapshot.keyframe, key=key))
        keyframe = replace(
            keyframe, key=key, submap=submaps[keyframe.submap], observations=rows, snapshot=snapshot
        )
        lens = lenses.get(keyframe.camera, keyframe.camera)
        return keyframe if lens == saved.lens(keyframe) else with_lens(keyframe, lens)

    keyframes = yield partial(list, map(renumbered, saved.keyframes.values()))
    for number, keyframe in zip(saved.keyframes, keyframes, strict=True):
        atlas.add(first + number, keyframe)
        atlas.links[first + number] = {first + n: x for n, x in saved.links[number].items()}
        if keyframe.snapshot:
            budget.add(first + number, keyframe.snapshot)
    for key, dropped in saved.anchored.items():
        atlas.anchored[renamed(key)] = replace(dropped, anchor=first + dropped.anchor)
    atlas.metric |= {submaps[submap] for submap in saved.metric & submaps.keys()}
    mapper.loaded += submaps.values()
    mapper.bent()
    return [first + number for number in saved.keyframes]
