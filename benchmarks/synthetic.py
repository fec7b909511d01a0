"""Stars made from known poses and points, with no images, and a matcher that answers in kind."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.estimate import UNKNOWN_VARIANCE, Estimate, Scale, Status
from mvloma_ros.core.local_map import Similarity
from mvloma_ros.core.map import Map
from mvloma_ros.core.matches import Matches
from mvloma_ros.core.pose import Array, Pose
from mvloma_ros.core.star import Edge, Key, Keyframe, Snapshot, Star
from mvloma_ros.evaluation.trajectories import StampedPoses, aligned
from mvloma_ros.io.recordings.trajectory import Trajectory
from mvloma_ros.system import Slam

CAMERA = Camera(640, 480, 400, 400, 319.5, 239.5)
JPEG = cv2.imencode(".jpg", np.full((480, 640), 99, np.uint8))[1].ravel()
_SIGMA = 0.3
# Of an edge's shift and rotation. They differ by axis, so that a transposed one shows.
_POSE_SIGMAS = np.array([1, 0.5, 3, 0.5, 1, 0.2]) * 1e-3


def pose(degrees: Sequence[float], translation: Sequence[float]) -> Pose:
    return Pose(
        Rotation.from_rotvec(degrees, degrees=True).as_matrix(), np.array(translation, float)
    )


def circle(count: int, laps: float = 1.0, radius: float = 6) -> list[Pose]:
    """Looking outwards."""
    outwards = pose([0, 0, 0], [0, 0, radius])
    return [pose([0, 360 * laps * n / count, 0], [0, 0, 0]) @ outwards for n in range(count)]


def line(places: Iterable[float]) -> list[Pose]:
    return [pose([0, 0, 0], [x, 0, 0]) for x in places]


def drift_scale(atlas: Map, factor: float) -> None:
    """Bend the map as one camera's scale does when it grows steadily by that factor."""
    keyframes = dict(atlas.keyframes)
    scales = np.geomspace(1, factor, len(keyframes))[:, None]
    places = np.array([keyframe.world_from_camera.translation for keyframe in keyframes.values()])
    drifted = places[0] + np.cumsum(scales * np.diff(places, axis=0, prepend=places[:1]), axis=0)
    for number, scale, shift in zip(keyframes, scales, drifted - scales * places, strict=True):
        change = Similarity(Pose(np.eye(3), shift), scale.item())
        atlas.keyframes[number] = keyframes[number].moved(change)


class Site:
    """With a `period` along x, places that far apart are the same to the last point.

    The points lie before the `scene`'s poses. `lens` is what the camera is said to have.
    """

    def __init__(
        self,
        poses: list[Pose],
        metric: bool = False,
        period: float | None = None,
        run_id: int = 0,
        scene: list[Pose] | None = None,
        lens: Camera = CAMERA,
        density: int = 12,
    ) -> None:
        self.poses, self.metric, self.period, self.run_id = poses, metric, period, run_id
        self.lens, self.space, self.start_ns = lens, "synthetic", 10**9
        self.truth = Trajectory(((self._stamp(n), p) for n, p in enumerate(poses)), Pose.identity())
        rng, self._rng = np.random.default_rng(0), np.random.default_rng(1 + run_id)
        scene = line(np.arange(0, period, 0.3)) if period else scene or poses
        boxes = rng.uniform((-2, -1.5, 3), (2, 1.5, 5.5), (len(scene), density, 3))
        points = np.concatenate([p.apply(box) for p, box in zip(scene, boxes, strict=True)])
        bays = range(-2, 8) if period else [0]
        self._ids = np.tile(np.arange(len(points)), len(bays))
        self._points = np.concatenate([points + np.array([n * (period or 0), 0, 0]) for n in bays])
        self._tree, self._waves = KDTree(self._points), rng.normal(0, 0.7, (3, 200))
        self._units = np.ones(len(poses)) if metric else self._rng.uniform(3, 5, len(poses))
        self._suggested: Sequence[Snapshot] = ()
        self.seeing_since = 0
        self._view = lru_cache(256)(self._seen)

    def star(
        self, number: int, neighbors: Iterable[int] | None = None, status: Status = Status.OK
    ) -> Star:
        neighbors = range(number - 1, max(number - 4, -1), -1) if neighbors is None else neighbors
        center, keys = self._keyframe(number), (Key(self.run_id, other) for other in neighbors)
        edges = [self._edge(number, key, status) for key in keys]
        if status is Status.ROTATION_ONLY or not (edges or self.metric):
            center = replace(center, inverse_depths=center.inverse_depths * np.nan)
        return Star(center, edges)

    def feed(self, slam: Slam, numbers: Iterable[int], first: int = 0) -> Slam:
        """The keyframes before `first` have left the window."""
        for number in numbers:
            slam.add(self.next_star(number, first))
        return slam

    def next_star(self, number: int, first: int = 0) -> Star:
        """With the three keyframes before it, and those that the map has suggested."""
        star = self.star(number, range(number - 1, max(number - 4, first - 1), -1))
        known, older = {edge.neighbor for edge in star.edges}, self._suggested if star.edges else ()
        keys = [s.keyframe.key for s in older if s.keyframe.key not in known]
        return replace(star, edges=star.edges + [self._edge(number, key) for key in keys])

    def snapshot(self, star: Star) -> Snapshot:
        where = self.poses[star.center.key.id].translation
        if self.period:
            angle = 2 * np.pi * where[0] / self.period
            where = np.array([np.sin(angle), np.cos(angle), 0])
        descriptor = np.r_[np.sin(where @ self._waves), np.cos(where @ self._waves)] / 200**0.5
        return Snapshot(
            star.center, descriptor.astype(np.float32), self.space, JPEG, self.seeing_since
        )

    def suggest(self, snapshots: Sequence[Snapshot]) -> None:
        self._suggested = snapshots

    def match(self, center: Snapshot, neighbors: Sequence[Snapshot]) -> Star:
        number = center.keyframe.key.id
        edges = [self._edge(number, other.keyframe.key) for other in neighbors]
        return Star(self._keyframe(number, center.keyframe.key), edges)

    def describe(self, snapshot: Snapshot) -> Snapshot:
        return self.snapshot(Star(snapshot.keyframe, []))

    def ate(self, stamped_poses: StampedPoses) -> float:
        return aligned(stamped_poses, self.truth, self.metric).ate

    def map_ate(self, found: Map) -> float:
        return self.ate(found.stamped_poses(found.trajectories()[0]))

    def _stamp(self, number: int) -> int:
        return self.start_ns + number * 10**9

    def _seen(self, number: int) -> tuple[Array, Array, Array]:
        """The ids of the points that a keyframe sees, their pixels, and their inverse depths."""
        at = self.poses[number]
        near = np.sort(self._tree.query_ball_point(at.apply(np.array([0, 0, 4.0])), 2.9)).astype(
            int
        )
        local = at.inverse().apply(self._points[near])
        pixels = CAMERA.project(local)
        seen = ((pixels > 2) & (pixels < (637, 477))).all(1)
        return self._ids[near][seen], pixels[seen], 1 / local[seen, 2]

    def _keyframe(self, number: int, key: Key | None = None) -> Keyframe:
        _, pixels, inverse_depths = (values.astype(np.float32) for values in self._view(number))
        return Keyframe(
            key or Key(self.run_id, number),
            self._stamp(number),
            "camera",
            self.lens,
            pixels,
            inverse_depths * np.float32(self._units[number]),
            self.metric,
            inverse_depths * np.float32(1 if self.metric else np.nan),
        )

    def _edge(self, number: int, key: Key, status: Status = Status.OK) -> Edge:
        (ours, here, depths), (theirs, there, _) = self._view(number), self._view(key.id)
        _, first, second = np.intersect1d(ours, theirs, return_indices=True)
        seat, other = self.poses[number], self.poses[key.id]
        if self.period:
            bays = round((seat.translation[0] - other.translation[0]) / self.period)
            seat = replace(seat, translation=seat.translation - (bays * self.period, 0, 0))
            points = (other.inverse() @ seat).apply(CAMERA.rays(here) / depths[:, None])
            same = np.abs(CAMERA.project(points[first]) - there[second]).max(1) < 1e-6
            first, second = first[same], second[same]
        if status is Status.FAILED or len(first) < 20:
            return Edge(key, self._stamp(key.id), Matches.empty(), Estimate.failed(0))
        noisy = there[second] + self._rng.normal(0, _SIGMA, (len(first), 2))
        pixels, ones = (
            (x.astype(np.float32) for x in (here[first], noisy)),
            np.ones(len(first), np.float32),
        )
        matches = Matches(first, second, *pixels, ones, _SIGMA * ones)
        truth = (other.inverse() @ seat).scaled(1 / self._units[number])
        error, covariance = self._rng.normal(0, _POSE_SIGMAS), np.diag(_POSE_SIGMAS**2)
        rotation = Rotation.from_rotvec(error[3:]).as_matrix() @ truth.rotation
        found = Pose(rotation, truth.translation + error[:3])
        scale = Scale.METRIC if self.metric else Scale.STAR
        if status is Status.ROTATION_ONLY:
            found, scale, covariance[:3, :3] = (
                found.scaled(0),
                Scale.UNIT,
                UNKNOWN_VARIANCE * np.eye(3),
            )
        estimate = Estimate(status, scale, found, ones > 0, covariance, 0.1)
        return Edge(key, self._stamp(key.id), matches, estimate)
