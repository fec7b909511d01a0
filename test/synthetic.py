"""Stars made from known poses and landmarks, with no images, and a matcher that answers in kind."""

from dataclasses import replace

import cv2
import numpy as np
from support import pose

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.estimate import UNKNOWN_VARIANCE, Estimate, Scale, Status
from mvloma_ros.core.pose import Pose
from mvloma_ros.core.published import Key, PublishedEdge, PublishedKeyframe, PublishedStar, Snapshot
from mvloma_ros.evaluation.trajectories import aligned
from mvloma_ros.io.recordings.trajectory import Trajectory

CAMERA = Camera(640, 480, 400, 400, 319.5, 239.5)
JPEG = cv2.imencode(".jpg", np.full((480, 640), 99, np.uint8))[1]


def circle(count, laps=1.0, radius=6):
    """Looking outwards."""
    return [
        pose([0, 360 * laps * n / count, 0], [0, 0, 0]) @ pose([0] * 3, [0, 0, radius])
        for n in range(count)
    ]


def line(places):
    return [pose([0] * 3, [x, 0, 0]) for x in places]


class Site:
    """With a `period` along x, places that far apart look the same to the matcher."""

    def __init__(self, poses, metric=False, noise=0.002, period=None, run_id=0):
        self.poses, self.metric, self.noise = poses, metric, noise
        self.period, self.run_id, self.rng = period, run_id, np.random.default_rng(run_id)
        self.calls, self.space = 0, "synthetic"
        self.truth = Trajectory(((self.stamp(n), p) for n, p in enumerate(poses)), Pose.identity())
        # Each star has a unit of its own.
        self.units = np.ones(len(poses)) if metric else self.rng.uniform(2, 5, len(poses))
        self.landmarks = np.concatenate(
            [p.apply(self.rng.uniform((-2, -1, 3), (2, 1, 5), (12, 3))) for p in poses]
        )

    def stamp(self, number):
        return (number + 1) * 10**9

    def keyframe(self, number, world_from_camera=None):
        local = (world_from_camera or self.poses[number]).inverse().apply(self.landmarks)
        pixels = CAMERA.project(local)
        seen = (local[:, 2] > 1) & (local[:, 2] < 7) & ((pixels > 0) & (pixels < (639, 479))).all(1)
        depths = np.where(seen, self.units[number] / local[:, 2], np.nan).astype(np.float32)
        pixels = np.where(seen[:, None], pixels, 0).astype(np.float32)
        key = Key(self.run_id, number)
        return PublishedKeyframe(key, self.stamp(number), "camera", pixels, depths, self.metric)

    def snapshot(self, number, seeing_since=0):
        where = self.poses[number].translation.copy()
        if self.period:
            where = np.array(
                [f(2 * np.pi * where[0] / self.period) for f in (np.sin, np.cos)] + [0]
            )
        anchors = np.random.default_rng(0).normal(0, 0.7, (3, 200))
        descriptor = np.r_[np.sin(where @ anchors), np.cos(where @ anchors)] / 200**0.5
        return Snapshot(
            self.keyframe(number),
            CAMERA,
            descriptor.astype(np.float32),
            self.space,
            JPEG,
            seeing_since,
        )

    def star(self, number, neighbors=None, status=Status.OK):
        neighbors = range(number - 1, max(number - 4, -1), -1) if neighbors is None else neighbors
        center = self.keyframe(number)
        if status is Status.ROTATION_ONLY:
            center = replace(center, inverse_depths=center.inverse_depths * np.nan)
        return PublishedStar(center, [self.edge(number, other, status) for other in neighbors])

    def edge(self, number, other, status=Status.OK, key=None):
        seat = self.poses[number]
        if self.period:
            bays = round((seat.translation[0] - self.poses[other].translation[0]) / self.period)
            seat = replace(seat, translation=seat.translation - (bays * self.period, 0, 0))
        theirs, ours = self.keyframe(other), self.keyframe(number)
        shared = np.flatnonzero(np.isfinite(ours.inverse_depths + theirs.inverse_depths))
        looks_alike = seat.translation[0] != self.poses[number].translation[0]
        if looks_alike:
            shared = np.flatnonzero(np.isnan(ours.inverse_depths))[:80]
        truth = (self.poses[other].inverse() @ seat).scaled(1 / self.units[number])
        error = self.rng.normal(0, self.noise, 6)
        found = Pose(
            pose(np.degrees(error[3:]), [0] * 3).rotation @ truth.rotation,
            truth.translation + error[:3],
        )
        scale, covariance = Scale.METRIC if self.metric else Scale.STAR, self.noise**2 * np.eye(6)
        if status is Status.ROTATION_ONLY:
            found, scale, covariance[:3, :3] = (
                found.scaled(0),
                Scale.UNIT,
                UNKNOWN_VARIANCE * np.eye(3),
            )
        estimate = Estimate(status, scale, found, np.ones(len(shared), bool), covariance, 0.1)
        if status is Status.FAILED or len(shared) < 20:
            estimate, shared = Estimate.failed(0), shared[:0]
        indices = shared.astype(np.uint32)
        return PublishedEdge(
            key or theirs.key, theirs.stamp_ns, estimate, indices, indices, theirs.keypoints[shared]
        )

    def match(self, center, neighbors):
        self.calls += 1
        number, keys = center.keyframe.key.id, (other.keyframe.key for other in neighbors)
        return PublishedStar(center.keyframe, [self.edge(number, key.id, key=key) for key in keys])

    def describe(self, snapshot):
        return replace(self.snapshot(snapshot.keyframe.key.id), keyframe=snapshot.keyframe)

    def feed(self, closer, numbers, first=0, search=True):
        """The keyframes before `first` have left the window."""
        for number in numbers:
            star = self.star(number, range(number - 1, max(number - 4, first - 1), -1))
            closer.add(star, self.snapshot(number))
            if search:
                closer.search(star.center.key, self)
        return closer

    def ate(self, stamped_poses):
        return aligned(stamped_poses, self.truth, self.metric).ate

    def map_ate(self, closer):
        found = closer.map()
        return self.ate(found.stamped_poses(found.trajectories()[0]))
