"""Reading a map of format 1: a pose graph, with a sample of each star's matches.

That sample becomes landmarks. Its loops have none, so a bundle adjustment would undo them, and the
keyframes are marked `rigid`.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.local_map import typical_depth
from mvloma_ros.core.map import OBSERVATION, Link, Map, MapKeyframe, Rows, joined, through_lens
from mvloma_ros.core.matches import TYPICAL_SIGMA
from mvloma_ros.core.pose import Pose
from mvloma_ros.core.star import Key, Keyframe, Snapshot
from mvloma_ros.io.maps.archive import camera_of, split

Arrays = Mapping[str, NDArray[Any]]


def migrated(contents: dict[str, Any], arrays: Arrays) -> Map:
    found, snapshots = Map(), _snapshots(contents, arrays)
    look_alikes, units = {Key(*key) for key in contents["look_alikes"]}, {}
    # A keyframe that had lost its snapshot had lost its calibration too.
    camera = next((s.keyframe.camera for s in snapshots.values()), Camera(1, 1, 1, 1, 0, 0))
    nodes = zip(contents["nodes"], arrays["node_poses"], strict=True)
    for number, ((name, stamp_ns, submap, units[number], metric), pose) in enumerate(nodes):
        key, depths = Key(*name), np.empty(0, np.float32)
        if snapshot := snapshots.get(key):
            camera = snapshot.keyframe.camera
            depths = snapshot.keyframe.inverse_depths / np.float32(units[number])
        keyframe = MapKeyframe(
            key,
            stamp_ns,
            camera,
            Pose.from_matrix(pose),
            depths,
            typical_depth(depths) or units[number],
            submap,
            np.empty(0, OBSERVATION),
            snapshot=snapshot,
            look_alike=key in look_alikes,
            rigid=True,
        )
        found.add(number, keyframe)
        if metric:
            found.metric.add(submap)
    for row, covariance in zip(contents["links"], arrays["link_covariances"], strict=True):
        center, neighbor = (found.numbers[Key(*key)] for key in row[:2])
        variances = covariance.diagonal()
        translation, rotation = np.sqrt(variances[:6].reshape(2, 3).mean(1)).tolist()
        translation *= units[center] / found.keyframes[center].depth
        found.link(
            center, neighbor, Link(rotation, translation, float(variances[6]) ** 0.5, row[4])
        )
    _add_landmarks(found, contents, arrays)
    return found


def _snapshots(contents: dict[str, Any], arrays: Arrays) -> dict[Key, Snapshot]:
    stamps, found = {Key(*row[0]): row[1] for row in contents["nodes"]}, {}
    parts = (split(n, arrays) for n in ("keypoints", "inverse_depths", "descriptors", "jpegs"))
    for row, keypoints, depths, descriptor, jpeg in zip(contents["snapshots"], *parts, strict=True):
        key, (frame_id, metric, lens, space, since) = Key(*row[0]), row[1:]
        sensed, camera = np.full_like(depths, np.nan), camera_of(lens)
        keyframe = Keyframe(key, stamps[key], frame_id, camera, keypoints, depths, metric, sensed)
        found[key] = Snapshot(keyframe, descriptor, space, jpeg, since)
    return found


def _add_landmarks(found: Map, contents: dict[str, Any], arrays: Arrays) -> None:
    observations: defaultdict[int, list[Rows]] = defaultdict(list)
    parts = (split(f"sighted_{name}", arrays) for name in ("indices", "neighbors", "pixels"))
    for key, indices, neighbors, pixels in zip(contents["sightings"], *parts, strict=True):
        host = found.keyframes[number := found.numbers[Key(*key)]]
        if not (host.snapshot and len(indices)):
            continue
        keypoints, at = np.unique(indices, return_inverse=True)
        rows = np.zeros(len(keypoints), OBSERVATION)
        rows["landmark"], rows["host"] = found.new_landmarks(len(keypoints)), number
        rows["keypoint"], rows["pixel"] = keypoints, host.snapshot.keyframe.keypoints[keypoints]
        rows["known"], rows["sensed"] = True, np.nan
        rows["inverse_depth"] = (
            host.inverse_depths[keypoints] * host.camera.rays(rows["pixel"])[:, 2]
        )
        observations[number].append(rows)
        for neighbor in np.unique(neighbors).tolist():
            seen = rows.take(at[neighbors == neighbor])
            seen["keypoint"], seen["sigma"] = -1, TYPICAL_SIGMA
            seen["pixel"] = pixels[neighbors == neighbor]
            if (other := found.numbers.get(Key(key[0], neighbor))) is not None:
                observations[other].append(seen)
    for number, rows_of_each in observations.items():
        rows = through_lens(joined(rows_of_each), found.keyframes[number].camera)
        rows = rows[np.isfinite(rows["ray"][:, 2])]
        found.update(number, observations=rows.take(np.argsort(rows["landmark"])))
