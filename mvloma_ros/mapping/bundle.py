"""Some keyframes and their landmarks as flat arrays, and the way back into the map."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mvloma_ros.core.camera import LENS_TERMS
from mvloma_ros.core.local_map import MIN_SHARED_DEPTHS, scale_between, typical_depth
from mvloma_ros.core.map import Map, Rows, joined
from mvloma_ros.core.pose import Array, Pose
from mvloma_ros.geometry import depth_noise
from mvloma_ros.geometry.lens_derivatives import lens_derivatives
from mvloma_ros.geometry.normal_equations import Depths
from mvloma_ros.geometry.reprojection import Indices, Measurements, Unknowns
from mvloma_ros.geometry.structure import well_known


class Bundle:
    """The landmarks that the `free` keyframes see, with all that nearby keyframes say of them.

    Views are numbered from 0, in the order of `numbers`. So are landmarks, host by host.
    """

    def __init__(self, atlas: Map, free: Sequence[int]) -> None:
        own = [atlas.keyframes[number].observations for number in free]
        wanted = np.unique(np.concatenate([rows["landmark"] for rows in own]))
        hosts = np.unique(np.concatenate([rows["host"] for rows in own])).tolist()
        self.numbers = sorted(atlas.around(free) | (atlas.keyframes.keys() & hosts))
        self.keyframes = [atlas.keyframes[number] for number in self.numbers]
        self.metric = self.keyframes[0].submap in atlas.metric
        self.lenses = [atlas.lens(keyframe) for keyframe in self.keyframes]
        self.depths = np.array([keyframe.depth for keyframe in self.keyframes])

        sizes = [len(keyframe.observations) for keyframe in self.keyframes]
        rows = joined([keyframe.observations for keyframe in self.keyframes])
        views = np.repeat(np.arange(len(sizes)), sizes)
        kept = np.flatnonzero(np.isin(rows["landmark"], wanted))
        at = np.searchsorted(wanted, rows["landmark"][kept])
        hosting = rows["host"][kept] == np.take(self.numbers, views[kept])
        landmarks = np.full(len(wanted), -1)
        landmarks[at[hosting]] = np.arange(hosting.sum())
        self._host_slots = (kept - np.repeat(np.cumsum(sizes) - sizes, sizes)[kept])[hosting]
        self.hosts, self.hosted = views[kept[hosting]], rows.take(kept[hosting])
        """[L] each landmark's view, and its row there."""
        seen = np.flatnonzero(~hosting & (landmarks[at] >= 0))
        seen = seen[np.argsort(landmarks[at[seen]], kind="stable")]
        self.landmarks, self.targets = landmarks[at[seen]], views[kept[seen]]
        """[N] of the other observations, landmark by landmark."""
        self.seen = rows.take(kept[seen])

    def unknowns(self) -> Unknowns:
        return Unknowns(
            np.array([keyframe.world_from_camera.inverse().matrix for keyframe in self.keyframes]),
            np.array([keyframe.shutter for keyframe in self.keyframes]),
            np.zeros((len(self.keyframes), LENS_TERMS)),
            self.hosted["inverse_depth"].astype(np.float64),
        )

    def measured(self, landmarks: slice) -> Depths | None:
        """What the hosts' depth images say."""
        rows = self.hosted[landmarks]
        return depth_noise.measured(rows["sensed"] * rows["ray"][:, 2]) if self.metric else None

    def measurements(self, span: slice, views: Indices, with_lens: bool) -> Measurements:
        """A `span` of the observations. Views count within `views`, landmarks from its first."""
        seen, landmarks, targets = self.seen[span], self.landmarks[span], self.targets[span]
        hosted, hosts = self.hosted.take(landmarks), self.hosts[landmarks]
        rays, jacobians, sigmas = seen["ray"], seen["jacobian"], seen["sigma"][:, None, None]
        fisheye, fy, cy = np.array([(c.is_fisheye, c.fy, c.cy) for c in self.lenses], np.float32).T
        normals = np.where(fisheye[targets, None], rays, np.array([0, 0, 1], np.float32))
        rows = (seen["pixel"][:, 1] - cy[targets]) / fy[targets]
        sensed = whiten_by_lens = ray_by_lens = None
        if self.metric:
            depths = depth_noise.measured(seen["sensed"] * rays[:, 2])
            sensed = np.column_stack([depths.inverse, depths.information**0.5]).astype(np.float32)
        if with_lens:
            whiten_by_lens = self._by_lens(seen, targets)[1] / sigmas[..., None]
            own = slice(landmarks[0], landmarks[-1] + 1)
            ray_by_lens = self._by_lens(self.hosted[own], self.hosts[own])[0][landmarks - own.start]
        return Measurements(
            np.searchsorted(views, hosts),
            np.searchsorted(views, targets),
            landmarks - landmarks[0],
            hosted["ray"],
            (hosted["pixel"][:, 1] - cy[hosts]) / fy[hosts],
            normals,
            jacobians / sigmas,
            rows[:, None] * normals + jacobians[:, 1] / fy[targets, None],
            sensed,
            whiten_by_lens,
            ray_by_lens,
        )

    def store(
        self, atlas: Map, found: Unknowns, information: Array, moved: Iterable[int], spreads: Array
    ) -> None:
        """`information` is the inverse depths', and `spreads` are those of the views' shutters."""
        known = well_known(Depths(found.inverse_depths, information))
        changes: list[dict[str, Any]] = [{} for _ in self.numbers]
        ends = np.searchsorted(self.hosts, np.arange(len(self.numbers) + 1))
        for view in np.flatnonzero(np.diff(ends)).tolist():
            span = slice(*ends[view : view + 2])
            changes[view]["observations"] = rows = joined([self.keyframes[view].observations])
            rows["inverse_depth"][self._host_slots[span]] = found.inverse_depths[span]
            rows["known"][self._host_slots[span]] = known[span]

        views = np.concatenate([self.hosts, self.targets])
        landmarks = np.concatenate([np.arange(len(known)), self.landmarks])
        keypoints = np.concatenate([self.hosted["keypoint"], self.seen["keypoint"]])
        order = np.flatnonzero(known[landmarks] & (keypoints >= 0))
        order = order[np.argsort(views[order], kind="stable")]
        ends = np.searchsorted(views[order], np.arange(len(self.numbers) + 1))
        points = self.positions(found)
        for view in moved:
            at, pose = order[slice(*ends[view : view + 2])], Pose.from_matrix(found.poses[view])
            changes[view] |= self._depths(view, keypoints[at], pose.apply(points[landmarks[at]]))
            changes[view]["shutter_spread"] = float(spreads[view])
            changes[view] |= {"world_from_camera": pose.inverse(), "shutter": found.shutters[view]}
        for number, change in zip(self.numbers, changes, strict=True):
            if change:
                atlas.update(number, **change)

    def positions(self, found: Unknowns) -> Array:
        """[L, 3] in the world, with each host's rolling shutter undone."""
        fy, cy = np.array([(lens.fy, lens.cy) for lens in self.lenses])[self.hosts].T
        points = self.hosted["ray"] / np.maximum(found.inverse_depths, 1e-9)[:, None]
        poses, twists = found.poses[self.hosts], found.shutters[self.hosts]
        rows = (self.hosted["pixel"][:, 1] - cy) / fy
        points -= rows[:, None] * (np.cross(twists[:, 3:], points) + twists[:, :3])
        return np.einsum("lij,li->lj", poses[:, :, :3], points - poses[:, :, 3])

    def _depths(self, view: int, keypoints: Indices, points: Array) -> dict[str, Any]:
        """Keypoints take their landmarks' depths, and the rest follow those in scale."""
        keyframe, ahead = self.keyframes[view], points[:, 2] > 0
        if ahead.sum() < MIN_SHARED_DEPTHS:
            return {}
        keypoints, found = keypoints[ahead], 1 / points[ahead, 2]
        before = keyframe.inverse_depths_at(
            np.arange(max(len(keyframe.inverse_depths), int(keypoints.max()) + 1))
        )
        scale = scale_between(before[keypoints], found)
        inverse_depths = before / np.float32(scale or 1)
        inverse_depths[keypoints] = found
        depth = keyframe.depth * scale if scale else typical_depth(found)
        return {"inverse_depths": inverse_depths, "depth": depth}

    def _by_lens(self, rows: Rows, views: Indices) -> tuple[Rows, Rows]:
        """How the rows' rays and Jacobians change with each term of their lens."""
        by_lens = np.empty((len(rows), 3, 3, LENS_TERMS), np.float32)
        for lens in set(self.lenses):
            through = np.array([other == lens for other in self.lenses])[views]
            by_lens[through] = lens_derivatives(lens, rows["pixel"][through])
        return by_lens[:, 0], by_lens[:, 1:]
