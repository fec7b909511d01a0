"""Keyframes beyond the window: snapshots of them, and stars of snapshots."""

from collections.abc import Generator, Sequence
from dataclasses import replace
from types import SimpleNamespace
from zlib import crc32

import cv2
import numpy as np

from mvloma_ros.core.estimate import Estimate, Scale, Status
from mvloma_ros.core.frame import Frame
from mvloma_ros.core.published import Key, PublishedKeyframe, Snapshot
from mvloma_ros.core.star import Star
from mvloma_ros.frontend.depth import inverse_depths_at
from mvloma_ros.frontend.pipeline import FrontEnd
from mvloma_ros.frontend.solver import View
from mvloma_ros.io.images.decoding import decode_image

_JPEG_QUALITY = 90
_CACHED_VIEWS = 12
"""A loop's candidates come up several times in a row."""


class Recall:
    def __init__(self, front_end: FrontEnd) -> None:
        self._front_end, self._solver = front_end, front_end.solver
        self._cache: dict[object, View] = {}

    def snapshot(self, star: Star) -> Snapshot:
        """Of the star that the front end has just made."""
        matcher, center, frame = self._solver.matcher, star.center, star.center.frame
        pixels = frame.pixels(matcher.uses_colour)
        pixels = pixels[..., ::-1] if pixels.ndim == 3 else pixels
        jpeg = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1]
        depths, metric = (
            star.inverse_depths,
            any(e.estimate.scale is Scale.METRIC for e in star.edges),
        )
        if all(edge.estimate.status is Status.FAILED for edge in star.edges):
            metric = frame.depth is not None and not star.misregistered
            depths = inverse_depths_at(frame, center.keypoints) if metric else depths
        keyframe = PublishedKeyframe(
            Key(star.run_id, center.id),
            frame.stamp_ns,
            frame.frame_id,
            center.keypoints,
            depths.astype(np.float32),
            metric,
        )
        descriptor = matcher.describe(self._front_end.window[0].features)
        return Snapshot(
            keyframe,
            frame.camera,
            descriptor,
            matcher.descriptor_space,
            np.array(jpeg, np.uint8),
            self._front_end.seeing_since,
        )

    def describe(self, snapshot: Snapshot) -> Snapshot:
        """The same, with the running model's descriptor."""
        matcher = self._solver.matcher
        descriptor = matcher.describe(self._view(snapshot).features)
        return replace(snapshot, descriptor=descriptor, descriptor_space=matcher.descriptor_space)

    def match(self, center: Snapshot, neighbors: Sequence[Snapshot]) -> Generator[None, None, Star]:
        """Pauses after each view, so that live frames can go in between."""
        views = []
        for snapshot in center, *neighbors:
            views.append(self._view(snapshot))
            yield
        known = center.keyframe
        if not (known.inverse_depths > 0).any():
            return self._solver.solve(views[0], views[1:], known.key.run_id)
        depths = known.inverse_depths.astype(np.float64)
        star = self._solver.solve(views[0], views[1:], known.key.run_id, depths)
        edges = [replace(e, estimate=_at_scale(e.estimate, known.metric)) for e in star.edges]
        return replace(star, edges=edges, inverse_depths=depths)

    def _view(self, snapshot: Snapshot) -> View:
        wanted = snapshot.keyframe
        for view in self._front_end.window:
            frame = view.keyframe.frame
            if (
                (Key(self._front_end.run_id, view.keyframe.id), frame.stamp_ns, frame.camera)
                == (wanted.key, wanted.stamp_ns, snapshot.camera)
            ) and np.array_equal(view.keyframe.keypoints, wanted.keypoints):
                return view
        content = crc32(snapshot.jpeg.tobytes()), wanted.keypoints.tobytes(), snapshot.camera
        name = wanted.key, wanted.stamp_ns, wanted.frame_id, content
        self._cache[name] = (
            self._cache.pop(name) if name in self._cache else self._extracted(snapshot)
        )
        if len(self._cache) > _CACHED_VIEWS:
            del self._cache[next(iter(self._cache))]
        return self._cache[name]

    def _extracted(self, snapshot: Snapshot) -> View:
        known, message = snapshot.keyframe, SimpleNamespace(format="jpeg", data=snapshot.jpeg)
        frame = Frame(
            known.stamp_ns,
            decode_image(message),
            snapshot.camera,
            frame_id=known.frame_id,
            colour=lambda: decode_image(message, colour=True),
        )
        view = self._solver.view(
            frame, known.key.id, known.keypoints if len(known.keypoints) else None
        )
        # Only its features are needed from here on, and a request's images could be huge.
        frame = replace(frame, image=np.broadcast_to(np.uint8(0), frame.image.shape), colour=None)
        keyframe, sight = replace(view.keyframe, frame=frame), replace(view.sight, frame=frame)
        return replace(view, keyframe=keyframe, sight=sight)


def _at_scale(estimate: Estimate, metric: bool) -> Estimate:
    """Given depths come out as metres, whatever their unit. An edge that ignored them has none."""
    if estimate.scale is Scale.METRIC:
        return estimate if metric else replace(estimate, scale=Scale.STAR)
    pose = estimate.neighbor_from_center
    if estimate.scale is Scale.UNIT or pose is None:
        return estimate
    stretch = 1 / float(np.linalg.norm(pose.translation))
    factors = np.repeat([stretch, 1.0], 3)
    covariance = estimate.covariance * np.outer(factors, factors)
    return replace(
        estimate, scale=Scale.UNIT, neighbor_from_center=pose.scaled(stretch), covariance=covariance
    )
