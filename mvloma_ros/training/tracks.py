"""Stars whose labels are the front end's own verified tracks, in place of ground truth."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.errors import InputError
from mvloma_ros.core.estimate import Scale, Status
from mvloma_ros.core.frame import Frame
from mvloma_ros.core.pose import Array, Pose
from mvloma_ros.core.star import Edge, Star
from mvloma_ros.training.real_views import RealView, landings, pinhole, resampled_image

_MOST_STARS = 256
_LEAST_STARS = 5
_LEAST_TRACKS = 30
# In working pixels. A fast turn with a rolling shutter fits no single pose this well.
_MEDIAN_ERROR = 1.0


@dataclass(frozen=True)
class _Picture:
    image: NDArray[np.uint8]
    camera: Camera


@dataclass(frozen=True)
class _TrackedStar:
    pictures: list[_Picture]
    camera_from_center: list[Pose]
    points: Array
    """[T, 3] in the centre's frame: those that are inliers in three views or more."""


class TrackStars:
    """A point is labelled wherever it projects, so also on the edges where the model missed it."""

    def __init__(
        self, stars: Iterable[Star], size: tuple[int, int], max_size: int, colour: bool
    ) -> None:
        self._size, self._max_size, self._colour = size, max_size, colour
        self._pictures: dict[tuple[int, int], _Picture] = {}
        self._stars: list[_TrackedStar] = []
        stride = 1
        for number, star in enumerate(filter(None, map(self._verified, stars))):
            if number % stride == 0:
                self._stars.append(star)
            if len(self._stars) > _MOST_STARS:  # a long recording is thinned evenly
                self._stars, stride = self._stars[::2], 2 * stride
        if len(self._stars) < _LEAST_STARS:
            raise InputError(
                f"the recording gave {len(self._stars)} verified stars, and {_LEAST_STARS} are "
                "needed; record for longer while moving sideways, and check the calibration"
            )

    def __len__(self) -> int:
        return len(self._stars)

    def draw(self, rng: np.random.Generator, views: int) -> list[RealView]:
        """Crops around one point, at the scale at which the tracks were found."""
        views = min(views, max(len(star.pictures) for star in self._stars))
        large = [star for star in self._stars if len(star.pictures) >= views]
        star = large[rng.integers(len(large))]
        chosen = [0, *1 + rng.permutation(len(star.pictures) - 1)[: views - 1]]
        anchor = int(rng.integers(len(star.points)))
        return [self._crop(star, index, anchor, rng) for index in chosen]

    def _crop(
        self, star: _TrackedStar, index: int, anchor: int, rng: np.random.Generator
    ) -> RealView:
        picture, pose, size = star.pictures[index], star.camera_from_center[index], self._size
        whole = picture.camera
        middle = landings(star.points[[anchor]], whole, pose)[0][0]
        corner = middle - rng.uniform(0.3, 0.7, 2) * size
        left, top = corner.clip(0, (whole.width - size[0], whole.height - size[1])).astype(int)
        camera = replace(
            whole, width=size[0], height=size[1], cx=whole.cx - left, cy=whole.cy - top
        )
        pixels, inverse, inside = landings(star.points, camera, pose)
        inverse_depth = np.zeros(size[::-1], np.float32)
        x, y = pixels[inside].astype(int).T
        inverse_depth[y, x] = inverse[inside]
        spread = np.asarray(cv2.dilate(inverse_depth, np.ones((3, 3))), np.float32)
        image = picture.image[top : top + size[1], left : left + size[0]]
        return RealView(image, spread, camera, pose.inverse())

    def _verified(self, star: Star) -> _TrackedStar | None:
        points, keys = star.center.points(), [star.center.key, *(e.neighbor for e in star.edges)]
        frames = dict(zip(keys, star.frames, strict=True))
        edges = [e for e in star.edges if self._is_rigid(e, frames[e.neighbor].camera, points)]
        votes = np.zeros(len(points))
        for edge in edges:
            votes[edge.matches.center_indices[edge.estimate.inliers]] += 1
        points = points[(votes >= 2) & np.isfinite(points).all(1)]
        if len(points) < _LEAST_TRACKS:
            return None
        self._pictures = {
            key: self._pictures.get(key) or self._picture(frames[key])
            for key in (star.center.key, *(edge.neighbor for edge in edges))
        }
        poses = filter(None, (edge.estimate.neighbor_from_center for edge in edges))
        return _TrackedStar([*self._pictures.values()], [Pose.identity(), *poses], points)

    def _is_rigid(self, edge: Edge, camera: Camera, points: Array) -> bool:
        estimate = edge.estimate
        pose = estimate.neighbor_from_center
        if pose is None or estimate.status is not Status.OK or estimate.scale is Scale.UNIT:
            return False
        points = points[edge.matches.center_indices]
        used = estimate.inliers & np.isfinite(points).all(1)
        if used.sum() < _LEAST_TRACKS:
            return False
        found = camera.project(points[used] @ pose.rotation.T + pose.translation)
        errors = np.linalg.norm(found - edge.matches.neighbor_pixels[used], axis=1)
        return bool(np.median(errors) * self._shrink(camera) < _MEDIAN_ERROR)

    def _picture(self, frame: Frame) -> _Picture:
        camera = frame.camera
        sides = np.array([camera.width, camera.height])
        scale = max(self._shrink(camera), *(self._size / sides))
        target = pinhole(camera, *(sides * scale).round().astype(int).tolist())
        return _Picture(resampled_image(frame, target, self._colour), target)

    def _shrink(self, camera: Camera) -> float:
        return min(1, self._max_size / max(camera.width, camera.height))
