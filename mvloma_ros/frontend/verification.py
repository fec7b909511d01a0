"""Whether an edge's pose explains the two pictures as a whole, and their depth images.

Matches on a pattern that is fixed to the camera (projector dots, dirt, an overlay, the robot's
body) agree with each other perfectly, so no test of the matches alone can find them out.
"""

from dataclasses import dataclass

import numpy as np

from mvloma_ros.frame import Frame
from mvloma_ros.frontend.depth import inverse_depth_sigma, inverse_depths_at
from mvloma_ros.frontend.picture import AGREEMENT, Picture
from mvloma_ros.geometry.camera import Camera
from mvloma_ros.geometry.estimate import Estimate, Scale, Status
from mvloma_ros.geometry.observations import Observations
from mvloma_ros.geometry.pose import Array, Mask, Pose
from mvloma_ros.matches import Matches

_STAYS_PUT = 1.5
"""In working pixels: the error of a match."""
# Shares of the matches that stay put: more than chance gives, a rival to the rest, nearly all.
_SOME, _MANY, _MOST = 0.05, 0.25, 0.9
_NEARLY_STILL = 0.02
"""Of the diagonal. A projector's dots slide this far as the depth behind them changes."""
# The shares of cells that a pose must explain: to be kept at all, and to be `ok`. Standing still
# predicts every cell exactly. With travel, occlusion and rough depths spoil many: right edges of
# real sequences reach down to 0.24.
_NEEDED_STILL, _NEEDED_MOVING = (0.5, 0.75), (0.1, 0.2)
_MIN_CELLS = 10
_DISSENT = 0.15
"""Of the confidence. Between two views from one spot, next to no match is wrong."""
_NEAREST = 3
"""A cell may lie at the depth of any of this many inliers."""
# Two depth images agree within this many sigmas. The pose's own error is in that too.
_DEPTH_SIGMAS = 6.0
# Right edges disagree too, at the borders of objects.
_MAX_DISAGREEING = 0.3
_DEPTH_GRID = (np.mgrid[:16, :12].reshape(2, -1).T + 0.5) / (16, 12)


@dataclass(frozen=True)
class Sight:
    """What is needed of each view."""

    frame: Frame
    picture: Picture
    rays: Array
    """[N, 3, 3] of the picture's stencil."""

    @classmethod
    def of(cls, frame: Frame, picture: Picture) -> "Sight":
        return cls(frame, picture, frame.camera.rays(picture.stencil).reshape(-1, 3, 3))


class EdgeCheck:
    """A pose is estimated from its `observations`, and then `verified`."""

    def __init__(self, center: Sight, neighbor: Sight, matches: Matches, pixel_size: float) -> None:
        self._center, self._neighbor, self._matches = center, neighbor, matches
        self._flow = np.linalg.norm(matches.neighbor_pixels - matches.center_pixels, axis=1)
        stationary = self._flow < _STAYS_PUT * pixel_size
        share = stationary.mean() if len(matches) else 0.0
        mostly_changed = mostly_unchanged = False
        if share > _SOME and len(center.picture.cells) >= _MIN_CELLS:
            unchanged = center.picture.correlations(neighbor.picture, center.picture.stencil)
            mostly_changed = float(np.mean(unchanged > AGREEMENT)) < _NEEDED_STILL[0]
            mostly_unchanged = not mostly_changed
        # A match that stays put while most of the picture moves is on the camera.
        usable = ~(stationary & mostly_changed)
        cameras = center.frame.camera, neighbor.frame.camera
        self.observations = Observations.of(matches, *cameras, pixel_size, usable)
        self._on_camera = mostly_changed and share > _MANY
        self._may_be_still = mostly_unchanged and share > _MANY

    def verified(self, estimate: Estimate) -> tuple[Estimate, bool]:
        """The estimate with the status that it deserves, and whether the picture took from that."""
        edge, pose = self.observations, estimate.neighbor_from_center
        if pose is None:
            return estimate, self._on_camera
        camera, metric = self._center.frame.camera, estimate.scale is Scale.METRIC
        slow = self._flow[estimate.inliers] < _NEARLY_STILL * np.hypot(camera.width, camera.height)
        still = slow.mean() > _MOST
        least, enough = _NEEDED_STILL if still else _NEEDED_MOVING
        explained = self._explained(estimate.inliers[edge.order], pose, enough)
        # With too little texture to tell, only motion can be believed.
        share = explained.mean() if len(explained) >= _MIN_CELLS else float(not still)
        doubtful = share < enough or (metric and self._depth_disagrees(pose, still))
        # A fixed pattern can hide a small motion from the picture, but not from the other matches.
        dissent = np.average(~estimate.inliers, weights=self._matches.confidence)
        doubtful |= still and metric and dissent > _DISSENT
        # Without depth, a thing passing a parked camera looks like travel before a far background.
        doubtful |= self._may_be_still and not (still or metric)
        if share < least or (doubtful and estimate.status is Status.ROTATION_ONLY):
            return Estimate.failed(edge.matches), True
        if doubtful:
            return estimate.in_doubt(), True
        return estimate, self._on_camera and estimate.status is Status.AMBIGUOUS

    def _explained(self, inliers: Mask, pose: Pose, enough: float) -> Mask:
        """For each textured cell that the neighbour should see, whether it is found there.

        The search ends once the share `enough` is.
        """
        edge = self.observations
        picture, turned = self._center.picture, self._center.rays @ pose.rotation.T
        inverse_depths = edge.triangulate(pose)[0][inliers].clip(min=0)
        pixels = self._matches.center_pixels[edge.order[inliers]]
        distances = (
            np.einsum("mi,mi->m", pixels, pixels) - 2 * picture.cells.astype(np.float32) @ pixels.T
        )
        correlations = np.full(len(picture.cells), np.nan)
        cells = np.arange(len(picture.cells))
        for _ in range(_NEAREST):
            nearest = distances[cells].argmin(1)
            distances[cells, nearest] = np.inf
            points = turned[cells] + inverse_depths[nearest, None, None] * pose.translation
            stencil = _projected(self._neighbor.frame.camera, points)
            found = picture.correlations(self._neighbor.picture, stencil, cells)
            correlations[cells] = np.fmax(correlations[cells], found)
            explained = correlations[np.isfinite(correlations)] > AGREEMENT
            if explained.sum() >= enough * len(explained):
                break
            cells = cells[correlations[cells] <= AGREEMENT]
        return explained

    def _depth_disagrees(self, pose: Pose, still: bool) -> bool:
        """Whether either view looks through surfaces that the pose puts in front of it.

        A surface behind another is only hidden, unless the camera has not moved.
        """
        center, neighbor = self._center.frame, self._neighbor.frame
        if center.depth is None or neighbor.depth is None:
            return False
        gaps = np.r_[
            _depth_gaps(center, neighbor, pose), _depth_gaps(neighbor, center, pose.inverse())
        ]
        gaps = np.abs(gaps[np.isfinite(gaps)]) if still else gaps[gaps > -_DEPTH_SIGMAS]
        return len(gaps) >= _MIN_CELLS and np.mean(gaps > _DEPTH_SIGMAS) > _MAX_DISAGREEING


def _depth_gaps(source: Frame, target: Frame, target_from_source: Pose) -> Array:
    """In sigmas: how far in front of the target's surfaces the source's lie."""
    pixels = _DEPTH_GRID * (source.camera.width, source.camera.height)
    points = source.camera.unproject(pixels) / inverse_depths_at(source, pixels)[:, None]
    points = target_from_source.apply(points)
    sensed = inverse_depths_at(target, _projected(target.camera, points))
    return (1 / points[:, 2] - sensed) / inverse_depth_sigma(sensed)


def _projected(camera: Camera, points: Array) -> Array:
    """Points [..., 3] -> pixels [..., 2]; NaN for those that the lens cannot show."""
    pixels = np.full((*points.shape[:-1], 2), np.nan)
    shown = np.isfinite(points).all(-1)
    if not camera.is_fisheye:
        # Past the field of view, a distortion polynomial folds points back into the image.
        reach = 1.5 * np.hypot(camera.width / camera.fx, camera.height / camera.fy) / 2
        shown &= np.hypot(points[..., 0], points[..., 1]) < reach * points[..., 2]
    pixels[shown] = camera.project(points[shown])
    return pixels
