"""A map as one file: a NumPy archive of flat arrays, with a JSON table of contents."""

import json
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.errors import InputError
from mvloma_ros.core.files import check_writable, replacing
from mvloma_ros.core.map import Link, Map, Node, Sightings
from mvloma_ros.core.pose import Array, Pose
from mvloma_ros.core.published import Key, PublishedKeyframe, Snapshot

FORMAT_VERSION = 1
_CONTENTS = "mvloma_map"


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
    nodes, links = saved.nodes.values(), saved.links
    snapshots, sightings = saved.snapshots.values(), saved.sightings.values()
    contents = {
        "format_version": FORMAT_VERSION,
        "nodes": [(k, n.stamp_ns, n.part, n.unit, n.metric) for k, n in saved.nodes.items()],
        "links": [(x.center, x.neighbor, x.ratio, x.trusted, x.loop) for x in links],
        "snapshots": [
            (
                k,
                s.keyframe.frame_id,
                s.keyframe.metric,
                asdict(s.camera),
                s.descriptor_space,
                s.seeing_since,
            )
            for k, s in saved.snapshots.items()
        ],
        "sightings": list(saved.sightings),
        "look_alikes": sorted(saved.look_alikes),
    }
    arrays: dict[str, Any] = {
        _CONTENTS: np.frombuffer(json.dumps(contents).encode(), np.uint8),
        "node_poses": _matrices(node.part_from_camera for node in nodes),
        "link_poses": _matrices(link.neighbor_from_center for link in links),
        "link_covariances": np.array([link.covariance for link in links]),
        **_joined("keypoints", [s.keyframe.keypoints for s in snapshots]),
        **_joined("inverse_depths", [s.keyframe.inverse_depths for s in snapshots]),
        **_joined("descriptors", [s.descriptor for s in snapshots]),
        **_joined("jpegs", [s.jpeg for s in snapshots]),
        **_joined("sighted_indices", [s.indices for s in sightings]),
        **_joined("sighted_neighbors", [s.neighbors for s in sightings]),
        **_joined("sighted_pixels", [s.pixels for s in sightings]),
    }
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **arrays)


def read_map(path: Path) -> Map:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            contents = json.loads(arrays[_CONTENTS].tobytes())
            if (version := contents["format_version"]) == FORMAT_VERSION:
                return _map(contents, arrays)
    except OSError as error:
        raise InputError(f"cannot read the map {path}: {error.strerror or error}") from error
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError, EOFError) as error:
        raise InputError(f"{path} is not a whole map ({error})") from error
    raise InputError(f"{path} is a map of format {version}; open it with a newer mvloma_ros")


def _map(contents: dict[str, Any], arrays: Mapping[str, NDArray[Any]]) -> Map:
    found = Map(look_alikes={Key(*key) for key in contents["look_alikes"]})
    for (key, stamp, part, *rest), m in zip(contents["nodes"], arrays["node_poses"], strict=True):
        found.nodes[Key(*key)] = Node(stamp, part, _pose(m), *rest)
    rows = zip(contents["links"], arrays["link_poses"], arrays["link_covariances"], strict=True)
    for (center, neighbor, ratio, *flags), m, covariance in rows:
        found.links.append(Link(Key(*center), Key(*neighbor), _pose(m), ratio, covariance, *flags))
    parts = (
        _split(name, arrays) for name in ("keypoints", "inverse_depths", "descriptors", "jpegs")
    )
    for row, keypoints, depths, descriptor, jpeg in zip(contents["snapshots"], *parts, strict=True):
        key, (frame_id, metric, lens, space, since) = Key(*row[0]), row[1:]
        stamp = found.nodes[key].stamp_ns
        keyframe = PublishedKeyframe(key, stamp, frame_id, keypoints, depths, metric)
        camera = Camera(**lens | {"distortion": tuple(lens["distortion"])})
        found.snapshots[key] = Snapshot(keyframe, camera, descriptor, space, jpeg, since)
    parts = (_split(f"sighted_{name}", arrays) for name in ("indices", "neighbors", "pixels"))
    for key, *columns in zip(contents["sightings"], *parts, strict=True):
        found.sightings[Key(*key)] = Sightings(*columns)
    return found


def _matrices(poses: Iterable[Pose]) -> Array:
    return np.array([np.column_stack([pose.rotation, pose.translation]) for pose in poses])


def _pose(matrix: Array) -> Pose:
    return Pose(matrix[:, :3], matrix[:, 3])


def _joined(name: str, parts: list[NDArray[Any]]) -> dict[str, NDArray[Any]]:
    lengths = np.array([len(part) for part in parts], np.int64)
    return {name: np.concatenate(parts or [np.empty(0)]), f"{name}_lengths": lengths}


def _split(name: str, arrays: Mapping[str, NDArray[Any]]) -> Iterator[NDArray[Any]]:
    """Copies, so that each can be freed alone."""
    return map(np.copy, np.split(arrays[name], np.cumsum(arrays[f"{name}_lengths"]))[:-1])
