"""Real images as training needs them: pinhole, all of one size, with pose and inverse depth."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.frame import Frame
from mvloma_ros.core.pose import Array, Mask, Pose
from mvloma_ros.training.stars import StarBatch


@dataclass(frozen=True)
class RealView:
    image: NDArray[np.uint8]
    """[H, W, 1 or 3]."""
    inverse_depth: NDArray[np.float32]
    """[H, W]; zero where unknown."""
    camera: Camera
    world_from_camera: Pose


def pinhole(camera: Camera, width: int, height: int) -> Camera:
    """Without distortion, scaled to cover that size and cropped to it."""
    scale = max(width / camera.width, height / camera.height)
    cx = (camera.cx + 0.5 - camera.width / 2) * scale + (width - 1) / 2
    cy = (camera.cy + 0.5 - camera.height / 2) * scale + (height - 1) / 2
    return Camera(width, height, camera.fx * scale, camera.fy * scale, cx, cy)


@lru_cache(8)
def _sources(camera: Camera, target: Camera) -> NDArray[np.float32]:
    """[H, W, 2]: where each of the target's pixels lies in the camera's image."""
    pixels = np.mgrid[: target.height, : target.width][::-1].reshape(2, -1).T
    found = camera.project(target.unproject(pixels))
    return found.reshape(target.height, target.width, 2).astype(np.float32)


def resampled_image(frame: Frame, target: Camera, colour: bool) -> NDArray[np.uint8]:
    image, shrink = frame.pixels(colour), frame.camera.fx / target.fx
    if shrink > 1.1:
        image = np.asarray(cv2.GaussianBlur(image, (0, 0), 0.4 * (shrink**2 - 1) ** 0.5), np.uint8)
    x, y = _sources(frame.camera, target).transpose(2, 0, 1)
    seen = np.atleast_3d(np.asarray(cv2.remap(image, x, y, cv2.INTER_LINEAR), np.uint8))
    return seen.repeat(3, axis=2) if colour and seen.shape[2] == 1 else seen


def resampled_inverse_depth(frame: Frame, target: Camera) -> NDArray[np.float32]:
    if frame.depth is None:
        return np.zeros((target.height, target.width), np.float32)
    scale = frame.depth.shape[1] / frame.camera.width
    x, y = ((_sources(frame.camera, target) + 0.5) * scale - 0.5).transpose(2, 0, 1)
    depth = np.asarray(cv2.remap(frame.depth, x, y, cv2.INTER_NEAREST), np.float32)
    return np.divide(1, depth, out=np.zeros_like(depth), where=depth > 0)


def landings(points: Array, camera: Camera, camera_from_world: Pose) -> tuple[Array, Array, Mask]:
    """World points [N, 3] -> whole pixels [N, 2], inverse depths, and whether they are in view."""
    local = points @ camera_from_world.rotation.T + camera_from_world.translation
    ahead = local[:, 2] > 1e-9
    local[~ahead, 2] = 1
    pixels = camera.project(local).round()
    inside = ((pixels >= 0) & (pixels < (camera.width, camera.height))).all(1)
    return pixels, 1 / local[:, 2], ahead & inside


def stacked(stars: Sequence[Sequence[RealView]]) -> StarBatch:
    """Poses become relative to each centre: fp32 cannot hold a survey's coordinates."""
    views = [view for star in stars for view in star]
    poses = [
        star[0].world_from_camera.inverse() @ view.world_from_camera
        for star in stars
        for view in star
    ]
    columns = (
        [view.image.transpose(2, 0, 1) / np.float32(255) for view in views],
        [view.inverse_depth for view in views],
        [(c.fx, c.fy, c.cx, c.cy) for c in (view.camera for view in views)],
        [np.r_[np.c_[pose.rotation, pose.translation], [[0, 0, 0, 1]]] for pose in poses],
    )
    images, depths, intrinsics, matrices = (
        torch.from_numpy(np.array(column, np.float32)).unflatten(0, (len(stars), -1))
        for column in columns
    )
    return StarBatch(images, depths, intrinsics, matrices, holes=True)
