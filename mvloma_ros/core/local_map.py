"""Keyframes with poses, and what the map tells others at each keyframe."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.pose import Array, Pose
from mvloma_ros.core.star import Key

MIN_SHARED_DEPTHS = 15
"""The median of fewer ratios of depths is no measure of a scale."""
AnyPlaced = TypeVar("AnyPlaced", bound="Placed")


def typical_depth(inverse_depths: NDArray[Any]) -> float | None:
    known = inverse_depths[inverse_depths > 0]
    return 1 / float(np.median(known)) if len(known) else None


def scale_between(before: NDArray[Any], after: NDArray[Any]) -> float | None:
    """By how much lengths have grown, from two sets of inverse depths of the same points."""
    both = (before > 0) & (after > 0)
    enough = both.sum() >= MIN_SHARED_DEPTHS
    return float(np.median(before[both] / after[both])) if enough else None


@dataclass(frozen=True)
class Similarity:
    """A change of the world's frame: X_new = pose.apply(scale * X_old)."""

    pose: Pose
    scale: float = 1.0

    @classmethod
    def between(cls, old: "Placed", new: "Placed", rigid: bool = False) -> "Similarity":
        """From one keyframe's places in the two frames."""
        scale = 1.0
        if not rigid:
            alike = len(old.inverse_depths) == len(new.inverse_depths)
            measured = alike and scale_between(old.inverse_depths, new.inverse_depths)
            scale = measured or new.depth / old.depth
        pose = new.world_from_camera @ old.world_from_camera.scaled(scale).inverse()
        # Through a quaternion, or rounding errors would triple with each correction.
        return cls(Pose.from_quat_xyzw(pose.quat_xyzw, pose.translation), scale)


@dataclass(frozen=True)
class Placed:
    """A keyframe with a pose."""

    key: Key
    stamp_ns: int
    camera: Camera
    world_from_camera: Pose
    inverse_depths: NDArray[np.float32]
    """[K] of its keypoints, along z, at the world's scale; NaN where unknown. It may be empty."""
    depth: float
    """The typical distance of its scene, at the world's scale."""

    def inverse_depths_at(self, keypoints: NDArray[np.int64]) -> NDArray[np.float32]:
        return np.append(self.inverse_depths, np.float32("nan")).take(keypoints, mode="clip")

    def moved(self: AnyPlaced, by: Similarity) -> AnyPlaced:
        return replace(
            self,
            world_from_camera=by.pose @ self.world_from_camera.scaled(by.scale),
            inverse_depths=self.inverse_depths / np.float32(by.scale),
            depth=self.depth * by.scale,
        )


@dataclass(frozen=True)
class LocalMap:
    """The part of the map around the newest keyframe."""

    revision: int
    """Changes when the map as a whole is moved or bent, and when a new submap begins."""
    metric: bool
    lens: Camera
    """The newest keyframe's calibration, as the map has refined it."""
    keyframes: list[Placed]
    """The newest first; then those that the next star is likely to hold."""
    landmarks: NDArray[np.int64]
    """[N] ids of those that the newest keyframe sees, and whose depth is well known."""
    positions: Array
    """[N, 3] in the map's frame."""
    pixels: NDArray[np.float32]
    """[N, 2] in the newest keyframe."""
    detached: bool = False
    """Whether its frame is a submap's that has not found its place in the map."""
