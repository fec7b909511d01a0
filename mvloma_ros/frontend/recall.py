"""Keyframes beyond the window: their snapshots, a cache of their features, and stars of them."""

from collections.abc import Generator, Hashable, Sequence
from dataclasses import replace
from types import SimpleNamespace
from zlib import crc32

import cv2
import numpy as np

from mvloma_ros.core.estimate import Estimate, Scale, Status
from mvloma_ros.core.frame import Frame
from mvloma_ros.core.local_map import scale_between
from mvloma_ros.core.star import Snapshot, Star
from mvloma_ros.frontend.solver import StarSolver, View
from mvloma_ros.io.images.decoding import decode_image

_JPEG_QUALITY = 90
"""Its artefacts are below a camera's noise, so the image matches as the original would."""
_LARGEST_KEPT = 2**21
"""Pixels. An old keyframe's image is only for drawing, and a larger one is left black."""


class Recall:
    def __init__(self, solver: StarSolver) -> None:
        self._solver = solver
        self._cache: dict[Hashable, View] = {}
        """The least recently used first."""
        self.cached_bytes = 0

    def snapshot(self, star: Star, center: View, seeing_since: int) -> Snapshot:
        matcher, keyframe = self._solver.matcher, star.center
        pixels = center.frame.pixels(matcher.uses_colour)
        pixels = pixels[..., ::-1] if pixels.ndim == 3 else pixels
        jpeg = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1]
        if all(edge.estimate.status is Status.FAILED for edge in star.edges):
            metric = bool(np.isfinite(keyframe.sensed).any())
            keyframe = replace(keyframe, inverse_depths=keyframe.sensed, metric=metric)
        snapshot = Snapshot(
            keyframe,
            matcher.describe(center.features),
            matcher.descriptor_space,
            np.array(jpeg, np.uint8).ravel(),
            seeing_since,
        )
        self._keep(_name(snapshot), center)
        return snapshot

    def at_hand(self, snapshots: Sequence[Snapshot], most: int) -> list[View]:
        """The first few that a live star can afford: cached ones, and at most one other."""
        missing = [_name(snapshot) not in self._cache for snapshot in snapshots]
        order = np.argsort(missing, kind="stable")[: min(most, missing.count(False) + 1)]
        return [self._view(snapshots[index]) for index in order.tolist()]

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
            return self._solver.solve(views[0], views[1:])
        if known.metric:
            star = self._solver.solve(views[0], views[1:], known.inverse_depths.astype(np.float64))
            unit = None
        else:
            # Triangulated depths may be a plane's twin, or a rotation's. They give only the scale.
            star = self._solver.solve(views[0], views[1:])
            unit = scale_between(star.center.inverse_depths, known.inverse_depths)
        edges = [replace(edge, estimate=_at_scale(edge.estimate, unit)) for edge in star.edges]
        return replace(star, center=known, edges=edges)

    def _view(self, snapshot: Snapshot) -> View:
        name = _name(snapshot)
        return self._keep(name, self._cache.get(name) or self._extracted(snapshot))

    def _keep(self, name: Hashable, view: View) -> View:
        if name in self._cache:
            self.cached_bytes -= _size(self._cache.pop(name))
        image = view.frame.image
        if image.size > _LARGEST_KEPT:
            image = np.broadcast_to(np.uint8(0), image.shape)
        frame = replace(view.frame, image=image, depth=None, colour=None)
        self._cache[name] = view = replace(view, sight=replace(view.sight, frame=frame))
        self.cached_bytes += _size(view)
        while self.cached_bytes > self._solver.settings.feature_memory * 2**20:
            self.cached_bytes -= _size(self._cache.pop(next(iter(self._cache))))
        return view

    def _extracted(self, snapshot: Snapshot) -> View:
        known, message = snapshot.keyframe, SimpleNamespace(format="jpeg", data=snapshot.jpeg)
        frame = Frame(
            known.stamp_ns,
            decode_image(message),
            known.camera,
            frame_id=known.frame_id,
            colour=lambda: decode_image(message, colour=True),
        )
        keypoints = known.keypoints if len(known.keypoints) else None
        return self._solver.view(frame, known.key.id, known.key.run_id, keypoints)


def _name(snapshot: Snapshot) -> Hashable:
    """A snapshot that a user made may have any key, so its content counts too."""
    known = snapshot.keyframe
    content = crc32(known.keypoints.tobytes(), crc32(snapshot.jpeg.tobytes()))
    return known.key, known.stamp_ns, known.frame_id, known.camera, content


def _size(view: View) -> int:
    picture, image = view.sight.picture, view.frame.image
    arrays = picture.thumbnail, picture.patches, view.sight.rays
    return view.features.nbytes + sum(a.nbytes for a in arrays) + min(image.size, _LARGEST_KEPT)


def _at_scale(estimate: Estimate, unit: float | None) -> Estimate:
    """From the star's scale to the given depths', in which its unit is that long, if known."""
    pose = estimate.neighbor_from_center
    if estimate.scale is not Scale.STAR or pose is None:
        return estimate
    stretch = unit or 1 / float(np.linalg.norm(pose.translation))
    factors = np.repeat([stretch, 1.0], 3)
    return replace(
        estimate,
        scale=Scale.STAR if unit else Scale.UNIT,
        neighbor_from_center=pose.scaled(stretch),
        covariance=estimate.covariance * np.outer(factors, factors),
    )
