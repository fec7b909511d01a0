"""Ground truth for keypoints, from true depth and pose. E is a star's V - 1 edges."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from mvloma_ros.networks.detector import gather_windows
from mvloma_ros.training.stars import StarBatch

MATCH_RADIUS = 4.5
"""Keypoints this close are a positive: the sub-pixel head can bridge the gap."""
UNMATCHED_RADIUS = 7.0
"""A keypoint with nothing this close has no match. Between the two radii, nothing is claimed."""
_DEPTH_TOLERANCE = 0.03


@dataclass(frozen=True)
class Warp:
    """Where one view's keypoints fall in another."""

    pixels: Tensor
    """[B, E, K, 2]."""
    visible: Tensor
    """[B, E, K]: of known depth, inside the other image, and not occluded there."""
    in_hole: Tensor
    """[B, E, K]: of unknown depth, or falling where the other image has none."""


@dataclass(frozen=True)
class Labels:
    to_neighbor: Warp
    to_center: Warp
    center_index: Tensor
    """[B, E, K]: the centre keypoint that falls nearest to each neighbour keypoint."""
    positive: Tensor
    """[B, E, K]: that pair is a true match."""
    unmatched: Tensor
    """[B, E, K]: the neighbour keypoint has no true match."""
    distances: Tensor
    """[B, E, K neighbour, K centre], in the neighbour's pixels; infinite if not visible."""
    epipolar_lines: Tensor
    """[B, E, K, 3]: each centre keypoint's line in the neighbour, with a unit normal."""

    def onto_center(self, values: Tensor) -> Tensor:
        """Hand each positive's value [B, E, K] to its centre keypoint; the others get zero."""
        return torch.zeros_like(values).scatter_add(2, self.center_index, values * self.positive)


@torch.no_grad()
def label_star(
    batch: StarBatch, keypoints: Tensor, visibility_filter: bool = True, valid: Tensor | None = None
) -> Labels:
    """keypoints [B, V, K, 2], in pixels; valid [B, V, K] if they are padded."""
    edges = keypoints.shape[1] - 1

    def center(values: Tensor) -> Tensor:
        return values[:, :1].expand(-1, edges, *values.shape[2:])

    rotation, position = (
        batch.world_from_camera[..., :3, :3],
        batch.world_from_camera[..., None, :3, 3],
    )
    focal, principal = batch.intrinsics[:, :, None].chunk(2, dim=-1)
    rays = F.pad((keypoints - principal) / focal, (0, 1), value=1.0) @ rotation.mT
    inverse_depth = _read_depth(batch.inverse_depth, keypoints)[1]
    valid = torch.ones_like(inverse_depth, dtype=torch.bool) if valid is None else valid
    known = valid & (inverse_depth > 0)
    points = position + rays / inverse_depth.clamp(min=1e-6)[..., None]

    def warp(world: Tensor, placed: Tensor, views: slice) -> Warp:
        local = (world - position[:, views]) @ rotation[:, views]
        depth = local[..., 2]
        pixels = local[..., :2] / depth.clamp(min=1e-6)[..., None] * focal[:, views]
        pixels = (pixels + principal[:, views]).clamp(-1e4, 1e4)
        height, width = batch.inverse_depth.shape[2:]
        x, y = pixels.unbind(-1)
        inside = placed & (depth > 0) & (x >= 0) & (x <= width - 1) & (y >= 0) & (y <= height - 1)
        maps = batch.inverse_depth[:, views]
        found = _read_depth(maps, pixels.reshape(*maps.shape[:2], -1, 2))
        surface, front = (value.view_as(depth) * depth for value in found)
        agrees = ((surface - 1).abs() < _DEPTH_TOLERANCE) | ((front - 1).abs() < _DEPTH_TOLERANCE)
        visible = inside & (agrees if visibility_filter else front > 0)
        return Warp(pixels, visible, ~placed | (inside & (front <= 0)))

    to_neighbor = warp(center(points), center(known), slice(1, None))
    to_center = warp(points[:, 1:], known[:, 1:], slice(0, 1))
    dx, dy = (keypoints[:, 1:, :, None, i] - to_neighbor.pixels[:, :, None, :, i] for i in (0, 1))
    possible = to_neighbor.visible[:, :, None] & valid[:, 1:, :, None]
    distances = torch.hypot(dx, dy).masked_fill_(~possible, torch.inf)
    nearest, center_index = distances.min(3)
    mutual = nearest <= distances.amin(2).gather(2, center_index)

    normals = torch.linalg.cross(center(position) - position[:, 1:], center(rays)) @ rotation[:, 1:]
    slopes = normals[..., :2] / focal[:, 1:]
    lines = torch.cat([slopes, normals[..., 2:] - (slopes * principal[:, 1:]).sum(-1, True)], -1)
    return Labels(
        to_neighbor,
        to_center,
        center_index,
        positive=mutual & (nearest < MATCH_RADIUS),
        unmatched=(nearest > UNMATCHED_RADIUS)
        & (~to_center.in_hole if batch.holes else valid[:, 1:]),
        distances=distances,
        epipolar_lines=lines / slopes.norm(dim=-1, keepdim=True).clamp(min=1e-12),
    )


def _read_depth(inverse_depth: Tensor, pixels: Tensor) -> tuple[Tensor, Tensor]:
    """Maps [B, V, H, W] at pixels [B, V, K, 2] -> two inverse depths, [B, V, K] each.

    The first is interpolated, which is exact on a plane. The second differs at a silhouette,
    where it is the nearer surface's: a corner there belongs to the object in front.
    """
    maps, flat = inverse_depth.flatten(0, 1)[:, None], pixels.flatten(0, 1)
    height, width = maps.shape[2:]
    x, y = (2 * flat + 1).unbind(-1)
    grid = torch.stack([x / width - 1, y / height - 1], dim=-1)[:, None]
    surface = F.grid_sample(maps, grid, "bilinear", "border", align_corners=False)[:, 0, 0]
    around = gather_windows(maps, flat.round().long(), 2)[..., 0]
    # On a plane, however steep, opposite corners of the window average to its middle.
    bend = (around + around.flip(-1) - 2 * around[..., 12:13]).abs().amax(-1)
    front = torch.where(bend > _DEPTH_TOLERANCE * surface, around.amax(-1), surface)
    return surface.view(pixels.shape[:3]), front.view(pixels.shape[:3])
