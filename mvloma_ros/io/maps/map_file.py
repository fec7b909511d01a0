"""A map as one file: a NumPy archive of flat arrays, with a JSON table of contents."""

import json
import zipfile
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvloma_ros.core.errors import InputError
from mvloma_ros.core.files import check_writable, replacing
from mvloma_ros.core.map import OBSERVATION, Anchored, Link, Map, MapKeyframe, through_lens
from mvloma_ros.core.pose import Pose
from mvloma_ros.core.star import Key, Keyframe, Snapshot
from mvloma_ros.io.maps.archive import camera_of, joined, split
from mvloma_ros.io.maps.format_1 import migrated

FORMAT_VERSION = 2
_CONTENTS = "mvloma_map"
# The stored fields of a keyframe, of its snapshot's keypoints, and of its observations.
_PLAIN = "stamp_ns", "depth", "submap", "shutter_spread", "look_alike", "rigid"
_BY_KEYPOINT = "keypoints", "inverse_depths", "sensed"
_OBSERVED = "landmark", "host", "keypoint", "known", "pixel", "sigma", "sensed", "inverse_depth"


def check_replaceable(path: Path) -> None:
    """A map may take the place of a map, but of nothing else."""
    if not path.parent.is_dir():
        raise InputError(f"cannot save the map: there is no folder {path.parent}")
    check_writable(path.parent)
    if path.is_dir():
        raise InputError(f"{path} is a folder; name the map's file, such as {path / 'site.map'}")
    if path.exists() and path.stat().st_size:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if f"{_CONTENTS}.npy" in archive.namelist():
                    return
        raise InputError(f"{path} exists and is not a map; choose another name")


def write_map(path: Path, saved: Map) -> None:
    """Whatever stops it, `path` holds the old map or the new one, whole."""
    check_replaceable(path)
    keyframes = saved.keyframes.values()
    snapshots = [keyframe.snapshot for keyframe in keyframes if keyframe.snapshot]
    cameras = {camera: n for n, camera in enumerate(dict.fromkeys(k.camera for k in keyframes))}
    links = [(a, b, x) for a, others in saved.links.items() for b, x in others.items() if a < b]
    contents = {
        "format_version": FORMAT_VERSION,
        "cameras": [asdict(camera) for camera in cameras],
        "lenses": [(cameras[c], asdict(lens)) for c, lens in saved.lenses.items() if c in cameras],
        "focal_sigmas": [saved.focal_sigmas.get(camera, 0.0) for camera in cameras],
        "metric": sorted(saved.metric),
        "landmark_count": saved.landmark_count,
        "keyframes": [_entry(n, k, cameras[k.camera]) for n, k in saved.keyframes.items()],
        "anchored": [(key, x.stamp_ns, x.anchor) for key, x in saved.anchored.items()],
    }
    arrays: dict[str, Any] = {
        _CONTENTS: np.frombuffer(json.dumps(contents).encode(), np.uint8),
        "poses": np.array([keyframe.world_from_camera.matrix for keyframe in keyframes]),
        "shutters": np.array([keyframe.shutter for keyframe in keyframes]),
        "anchored_poses": np.array([x.anchor_from_camera.matrix for x in saved.anchored.values()]),
        "links": np.array([(a, b, link.loop) for a, b, link in links], np.int64),
        "link_sigmas": np.array([(x.rotation, x.translation, x.scale) for *_, x in links]),
        **joined("map_inverse_depths", [keyframe.inverse_depths for keyframe in keyframes]),
        **joined("descriptors", [snapshot.descriptor for snapshot in snapshots]),
        **joined("jpegs", [snapshot.jpeg for snapshot in snapshots]),
    }
    for name in _BY_KEYPOINT:
        arrays |= joined(name, [getattr(snapshot.keyframe, name) for snapshot in snapshots])
    for name in _OBSERVED:
        arrays |= joined(f"observed_{name}", [k.observations[name] for k in keyframes])
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **arrays)


def read_map(path: Path) -> Map:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            contents = json.loads(arrays[_CONTENTS].tobytes())
            if read := {1: migrated, 2: _map}.get(version := contents["format_version"]):
                return read(contents, arrays)
    except OSError as error:
        raise InputError(f"cannot read the map {path}: {error.strerror or error}") from error
    except (zipfile.BadZipFile, LookupError, TypeError, ValueError, EOFError) as error:
        raise InputError(f"{path} is not a whole map ({error})") from error
    raise InputError(f"{path} is a map of format {version}; open it with a newer mvloma_ros")


def _entry(number: int, keyframe: MapKeyframe, camera: int) -> dict[str, Any]:
    entry = {name: getattr(keyframe, name) for name in _PLAIN}
    if snapshot := keyframe.snapshot:
        known = snapshot.keyframe
        entry["snapshot"] = (
            known.frame_id,
            known.metric,
            snapshot.descriptor_space,
            snapshot.seeing_since,
        )
    return entry | {"number": number, "key": keyframe.key, "camera": camera}


def _map(contents: dict[str, Any], arrays: Mapping[str, NDArray[Any]]) -> Map:
    cameras = [camera_of(entry) for entry in contents["cameras"]]
    found = Map(
        lenses={cameras[number]: camera_of(entry) for number, entry in contents["lenses"]},
        focal_sigmas=dict(zip(cameras, contents["focal_sigmas"], strict=True)),
        metric=set(contents["metric"]),
        landmark_count=contents["landmark_count"],
    )
    stored = [split(name, arrays) for name in (*_BY_KEYPOINT, "descriptors", "jpegs")]
    observed = zip(*(split(f"observed_{name}", arrays) for name in _OBSERVED), strict=True)
    parts = arrays["poses"], arrays["shutters"], split("map_inverse_depths", arrays), observed
    for entry, pose, shutter, depths, columns in zip(contents["keyframes"], *parts, strict=True):
        key, camera, snapshot = Key(*entry["key"]), cameras[entry["camera"]], None
        if "snapshot" in entry:
            frame_id, metric, space, since = entry["snapshot"]
            keypoints, own, sensed, descriptor, jpeg = (next(values) for values in stored)
            known = Keyframe(
                key, entry["stamp_ns"], frame_id, camera, keypoints, own, metric, sensed
            )
            snapshot = Snapshot(known, descriptor, space, jpeg, since)
        rows = np.zeros(len(columns[0]), OBSERVATION)
        for name, values in zip(_OBSERVED, columns, strict=True):
            rows[name] = values
        keyframe = MapKeyframe(
            key=key,
            camera=camera,
            world_from_camera=Pose.from_matrix(pose),
            inverse_depths=depths,
            observations=through_lens(rows, found.lenses.get(camera, camera)),
            shutter=shutter,
            snapshot=snapshot,
            **{name: entry[name] for name in _PLAIN},
        )
        found.add(entry["number"], keyframe)
    links = zip(arrays["links"].tolist(), arrays["link_sigmas"].tolist(), strict=True)
    for (first, second, loop), (rotation, translation, scale) in links:
        found.link(first, second, Link(rotation, translation, scale, bool(loop)))
    for (key, stamp, anchor), pose in zip(
        contents["anchored"], arrays["anchored_poses"], strict=True
    ):
        found.anchored[Key(*key)] = Anchored(stamp, anchor, Pose.from_matrix(pose))
    return found
