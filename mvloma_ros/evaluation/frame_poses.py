"""Every frame's pose after all corrections: the tracker's steps, hung between the keyframes."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mvloma_ros.core.pose import Pose
from mvloma_ros.evaluation.trajectories import StampedPoses

_LEAST_WAY = 0.02
"""In scene depths. A shorter way between two keyframes says little about the scale there."""
_AT_REST = 0.005
"""In scene depths: two pixels."""


@dataclass(frozen=True)
class Tracked:
    """A frame in its segment."""

    stamp_ns: int
    pose: Pose
    depth: float


def frame_poses(
    segments: Sequence[Sequence[Tracked]], keyframes: StampedPoses, metric: bool
) -> StampedPoses:
    """Of the frames whose segment holds one of these keyframes, and of the keyframes."""
    final = dict(keyframes)
    poses = dict(final)
    for frames in segments:
        poses |= _corrected(frames, final, metric)
    return sorted(poses.items())


def _corrected(
    frames: Sequence[Tracked], final: Mapping[int, Pose], metric: bool
) -> dict[int, Pose]:
    held = [frame for frame in frames if frame.stamp_ns in final]
    if not held:
        return {}
    if len(held) == 1 and not metric:  # nothing tells how far the others lie from it
        frames = [f for f in frames if f.pose.distance_to(held[0].pose) < _AT_REST * f.depth]
    stamps, poses = [frame.stamp_ns for frame in held], {}
    scales = [1.0] * len(held) if metric else _scales(held, final)
    for frame in frames:
        after = min(bisect_left(stamps, frame.stamp_ns), len(held) - 1)
        before = after - (stamps[0] < frame.stamp_ns <= stamps[-1])
        first, second = (
            final[end.stamp_ns] @ (end.pose.inverse() @ frame.pose).scaled(scales[after])
            for end in (held[before], held[after])
        )
        # Errors grow with the way, and not with the time that the camera rests on it.
        ways = [_way(frame, held[end]) for end in (before, after)]
        poses[frame.stamp_ns] = first.towards(second, ways[0] / (sum(ways) + 1e-12))
    return poses


def _way(frame: Tracked, other: Tracked) -> float:
    return (
        frame.pose.distance_to(other.pose) / frame.depth
        + frame.pose.rotation_angle_to(other.pose) / 57.3
    )


def _scales(held: Sequence[Tracked], final: Mapping[int, Pose]) -> list[float]:
    """The map's unit over the segment's, on the way to each keyframe."""
    pairs = list(zip([*held[1:2], *held[:-1]], held, strict=False))
    ways = [
        (a.pose.distance_to(b.pose), final[a.stamp_ns].distance_to(final[b.stamp_ns]), b.depth)
        for a, b in pairs
    ]
    usual = sum(way[1] for way in ways) / (sum(way[0] for way in ways) + 1e-12)
    scales = []
    for ours, theirs, depth in ways:
        least = (_LEAST_WAY * depth) ** 2
        scales.append((ours * theirs + least * usual) / (ours**2 + least))
    return scales or [0.0]
