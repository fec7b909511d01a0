"""The map: keyframes, the landmarks that they observe, and the lenses that they look through.

A landmark is a pixel of one keyframe, its host, and an inverse depth along that pixel's ray (Civera
et al., 2008). It is stored in the host's observation of it, so it moves with its host. Keyframes
are immutable: a copy of the map costs little, and another thread can work on it.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, field, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.local_map import Placed, Similarity
from mvloma_ros.core.pose import Array, Pose
from mvloma_ros.core.star import Key, Snapshot

OBSERVATION = np.dtype(
    [
        ("landmark", "<i8"),  # ids rise with time
        ("host", "<i4"),  # a keyframe's number
        ("keypoint", "<i2"),  # the observer's keypoint that it was matched through, or -1
        ("known", "?"),  # in the host: whether the depth is well known
        ("pixel", "<f4", 2),
        ("sigma", "<f4"),  # of the pixel, along one axis; 0 where the landmark was first seen
        ("sensed", "<f4"),  # the depth image's 1 / z there, or NaN
        ("inverse_depth", "<f4"),  # in the host: the landmark is `ray` over this
        ("ray", "<f4", 3),  # of the pixel, through the refined lens, as `Camera.rays` gives it
        ("jacobian", "<f4", (2, 3)),  # of the pixel, by a point at the ray's tip
    ],
    align=True,
)
Rows = NDArray[Any]
"""An array of `OBSERVATION`. A keyframe's are sorted by landmark."""


def joined(parts: Sequence[Rows]) -> Rows:
    """As bytes, since NumPy would copy them field by field, at a tenth of the speed."""
    return np.concatenate([rows.view(np.uint8) for rows in parts]).view(OBSERVATION)


def through_lens(rows: Rows, lens: Camera) -> Rows:
    """With the rays and Jacobians of their pixels; NaN where that lens has no ray."""
    rows, rays = joined([rows]), lens.rays(rows["pixel"])
    rows["ray"], rows["jacobian"] = rays, lens.pixel_jacobians(rays)
    return rows


@dataclass(frozen=True)
class Link:
    """Two keyframes whose edge the map has taken up. Its landmarks hold them together."""

    rotation: float
    """The edge's standard deviation, in radians."""
    translation: float
    """The same, in multiples of the scene's depth."""
    scale: float
    """The same, of the log ratio of the two keyframes' depths."""
    loop: bool = False

    def chained(self, other: "Link") -> "Link":
        pairs = zip(astuple(self)[:3], astuple(other)[:3], strict=True)
        rotation, translation, scale = (math.hypot(*pair) for pair in pairs)
        return Link(rotation, translation, scale, self.loop)

    @property
    def variance(self) -> float:
        """One number to rank links by. A triangle of links holds the scale without it."""
        return self.rotation**2 + self.translation**2 + 1e-3 * self.scale**2


@dataclass(frozen=True)
class MapKeyframe(Placed):
    """Its `camera` is the calibration as it was given."""

    submap: int
    """Keyframes that links connect are one submap, and each submap has a frame of its own."""
    observations: Rows
    shutter: Array = field(default_factory=lambda: np.zeros(6))
    """The rolling shutter's twist, as `geometry.reprojection` defines it."""
    shutter_spread: float = 1e-3
    """How large such twists were found to be around this keyframe, in radians."""
    snapshot: Snapshot | None = None
    look_alike: bool = False
    """Whether it is known to resemble some other place."""
    rigid: bool = False
    """Whether bundle adjustment must hold its pose, since its links have no landmarks."""

    def moved(self, by: Similarity) -> "MapKeyframe":
        rows = joined([self.observations])
        rows["inverse_depth"] /= by.scale
        shutter = self.shutter * np.repeat([by.scale, 1], 3)
        return replace(super().moved(by), observations=rows, shutter=shutter)

    def placed(self) -> Placed:
        return Placed(*(getattr(self, part.name) for part in fields(Placed)))


@dataclass(frozen=True)
class Anchored:
    """A keyframe that was dropped as redundant. Its pose follows one that was kept."""

    stamp_ns: int
    anchor: int
    anchor_from_camera: Pose
    """In multiples of the anchor's `depth`."""


@dataclass
class Map:
    keyframes: dict[int, MapKeyframe] = field(default_factory=dict)
    """By number. Numbers rise in the order in which keyframes were added."""
    links: dict[int, dict[int, Link]] = field(default_factory=dict)
    """In both directions. The inner dictionaries are replaced, and never changed."""
    anchored: dict[Key, Anchored] = field(default_factory=dict)
    lenses: dict[Camera, Camera] = field(default_factory=dict)
    """The refined lens of each calibration that has been corrected."""
    focal_sigmas: dict[Camera, float] = field(default_factory=dict)
    """How uncertain each one's focal length still is, as a share."""
    metric: set[int] = field(default_factory=set)
    """The submaps that are in metres."""
    landmark_count: int = 0
    """How many ids have been given out."""

    def __post_init__(self) -> None:
        self.numbers = {keyframe.key: number for number, keyframe in self.keyframes.items()}
        self.submaps: defaultdict[int, dict[int, None]] = defaultdict(dict)
        """The numbers of each one's keyframes, in order."""
        for number, keyframe in self.keyframes.items():
            self.submaps[keyframe.submap][number] = None

    def copy(self) -> "Map":
        names = "keyframes", "links", "anchored", "lenses", "focal_sigmas", "metric"
        return replace(self, **{name: getattr(self, name).copy() for name in names})

    def new_landmarks(self, count: int) -> NDArray[np.int64]:
        self.landmark_count += count
        return np.arange(self.landmark_count - count, self.landmark_count)

    def lens(self, keyframe: Placed) -> Camera:
        return self.lenses.get(keyframe.camera, keyframe.camera)

    def add(self, number: int, keyframe: MapKeyframe) -> None:
        self.keyframes[number], self.links[number] = keyframe, {}
        self.numbers[keyframe.key], self.submaps[keyframe.submap][number] = number, None

    def update(self, number: int, **changes: Any) -> None:
        self.keyframes[number] = replace(self.keyframes[number], **changes)

    def remove(self, number: int) -> None:
        keyframe = self.keyframes.pop(number)
        del self.numbers[keyframe.key], self.submaps[keyframe.submap][number]
        for other in self.links.pop(number):
            self.links[other] = {n: x for n, x in self.links[other].items() if n != number}

    def link(self, first: int, second: int, link: Link) -> None:
        self.links[first] = self.links[first] | {second: link}
        self.links[second] = self.links[second] | {first: link}

    def stamps(self) -> dict[Key, int]:
        """Of every keyframe, kept or dropped."""
        kept = {keyframe.key: keyframe.stamp_ns for keyframe in self.keyframes.values()}
        return kept | {key: dropped.stamp_ns for key, dropped in self.anchored.items()}

    def around(self, numbers: Iterable[int]) -> set[int]:
        """Those keyframes, and the ones linked to them."""
        return {other for number in numbers for other in (number, *self.links[number])}

    def pose(self, key: Key) -> tuple[int, int, Pose]:
        """The submap, the stamp and the pose of a keyframe, kept or dropped."""
        if (dropped := self.anchored.get(key)) is None:
            kept = self.keyframes[self.numbers[key]]
            return kept.submap, kept.stamp_ns, kept.world_from_camera
        anchor = self.keyframes[dropped.anchor]
        pose = anchor.world_from_camera @ dropped.anchor_from_camera.scaled(anchor.depth)
        return anchor.submap, dropped.stamp_ns, pose

    def trajectories(self) -> list[list[Key]]:
        """The keyframes of each run in each submap, dropped ones too; the longest first."""
        found: dict[tuple[int, int], list[Key]] = {}
        for key in sorted([*self.numbers, *self.anchored]):
            number = self.anchored[key].anchor if key in self.anchored else self.numbers[key]
            found.setdefault((self.keyframes[number].submap, key.run_id), []).append(key)
        return sorted((keys for keys in found.values() if len(keys) > 1), key=len, reverse=True)

    def stamped_poses(self, keys: Iterable[Key]) -> list[tuple[int, Pose]]:
        return [self.pose(key)[1:] for key in keys]
