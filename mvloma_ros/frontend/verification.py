"""Whether an edge's pose explains the two pictures as a whole, and their depth images.

Matches on a pattern that is fixed to the camera (projector dots, dirt, an overlay, the robot's
body) agree with each other perfectly, so no test of the matches alone can find them out.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.estimate import Estimate, Scale, Status
from mvloma_ros.core.frame import Frame
from mvloma_ros.core.matches import Matches
from mvloma_ros.core.pose import Array, Mask, Pose
from mvloma_ros.frontend.picture import AGREEMENT, MIN_CELLS, Sight
from mvloma_ros.frontend.stillness import Stillness, stillness_of
from mvloma_ros.geometry.depth_noise import inverse_depth_sigma
from mvloma_ros.geometry.observations import Observations

# Shares of the matches: enough to rival the rest, and nearly all.
_MANY, _MOST = 0.25, 0.9
_NEARLY_STILL = 0.02
"""Of the diagonal. A projector's dots slide this far as the depth behind them changes."""
# The shares of cells that a pose must explain: to be kept at all, and to be `ok`. Standing still
# predicts every cell exactly. With travel, occlusion and rough depths spoil many: right edges of
# real sequences reach down to 0.24.
_NEEDED_STILL, _NEEDED_MOVING = (0.5, 0.75), (0.1, 0.2)
_MARGIN = 1.25
"""Travel must explain this many times the cells that standing still would, to be clearly better."""
_DISSENT = 0.15
"""Of the confidence. Between two views from one spot, next to no match is wrong."""
_NEAREST = 3
"""A cell may lie at the depth of any of this many inliers."""
# Two depth images agree within this many sigmas, which covers the pose's own error. Under a right
# pose some points still disagree, at the borders of objects.
_DEPTH_SIGMAS, _MAX_DISAGREEING = 6.0, 0.3
_DEPTH_GRID = (np.mgrid[:16, :12].reshape(2, -1).T + 0.5) / (16, 12)


def edge_checks(
    center: Sight, neighbors: Sequence[Sight], matches: Sequence[Matches]
) -> list["EdgeCheck"]:
    stillness = stillness_of(center, neighbors, matches)
    return list(map(partial(EdgeCheck, center), neighbors, matches, stillness))


class EdgeCheck:
    """A pose is estimated from its `observations`, and then `verified`."""

    def __init__(self, center: Sight, neighbor: Sight, matches: Matches, still: Stillness) -> None:
        self._center, self._neighbor, self._matches, self._still = center, neighbor, matches, still
        cameras = center.frame.camera, neighbor.frame.camera
        self.observations = Observations.of(matches, *cameras, neighbor.pixel_size, still.usable)
        self._cluttered = bool((~still.usable).sum() > _MANY * len(matches))

    def verified(self, estimate: Estimate) -> tuple[Estimate, bool]:
        """The estimate with the status that it deserves, and whether the picture took from that."""
        pose = estimate.neighbor_from_center
        if pose is None:
            return estimate, self._cluttered
        diagonal = np.hypot(self._center.frame.camera.width, self._center.frame.camera.height)
        slow = self._still.flow[estimate.inliers] < _NEARLY_STILL * diagonal
        judge = self._judge_standstill if slow.mean() > _MOST else self._judge_travel
        refuted, uncertain = judge(estimate, pose)
        if refuted or (uncertain and estimate.status is Status.ROTATION_ONLY):
            return Estimate.failed(self.observations.matches), True
        if uncertain:
            return estimate.as_ambiguous(), True
        return estimate, self._cluttered and estimate.status is Status.AMBIGUOUS

    def _judge_standstill(self, estimate: Estimate, pose: Pose) -> tuple[bool, bool]:
        """Whether the pose is refuted, and whether it is in doubt."""
        least, enough = _NEEDED_STILL
        explained = self._explained(estimate, pose, enough)
        share = float(explained.mean()) if len(explained) >= MIN_CELLS else 0.0
        # A fixed pattern can hide a small motion from the picture, but not from the other matches.
        dissent = float(np.average(~estimate.inliers, weights=self._matches.confidence))
        contradicted = estimate.scale is Scale.METRIC and (
            dissent > _DISSENT or self._depth_disagrees(pose, still=True)
        )
        return share < least and not self._still.background, share < enough or contradicted

    def _judge_travel(self, estimate: Estimate, pose: Pose) -> tuple[bool, bool]:
        (least, enough), unchanged = _NEEDED_MOVING, self._still.unchanged
        enough = max(enough, min(_MARGIN * unchanged, _NEEDED_STILL[1]))
        explained = self._explained(estimate, pose, enough)
        share = float(explained.mean()) if len(explained) >= MIN_CELLS else 1.0
        if estimate.scale is Scale.METRIC:
            return share < least, share < enough or self._depth_disagrees(pose, still=False)
        # Without depth, a thing passing a parked camera looks like travel before a far background.
        parked = float(self._still.stationary.mean()) > _MANY and unchanged >= _NEEDED_STILL[0]
        return share < least, share < enough or parked

    def _explained(self, estimate: Estimate, pose: Pose, enough: float) -> Mask:
        """For each textured cell that the neighbour should see, whether it is found there.

        The search ends once the share `enough` is.
        """
        edge, inliers = self.observations, estimate.inliers[self.observations.order]
        picture, rotated = self._center.picture, self._center.rays @ pose.rotation.T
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
            points = rotated[cells] + inverse_depths[nearest, None, None] * pose.translation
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
        return len(gaps) >= MIN_CELLS and np.mean(gaps > _DEPTH_SIGMAS) > _MAX_DISAGREEING


def _depth_gaps(source: Frame, target: Frame, target_from_source: Pose) -> Array:
    """In sigmas: how far in front of the target's surfaces the source's lie."""
    pixels = _DEPTH_GRID * (source.camera.width, source.camera.height)
    points = source.camera.unproject(pixels) / source.inverse_depths_at(pixels)[:, None]
    points = target_from_source.apply(points)
    sensed = target.inverse_depths_at(_projected(target.camera, points))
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
