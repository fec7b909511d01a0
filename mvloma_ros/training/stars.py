"""Batches of rendered stars."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from mvloma_ros.simulation.renderer import Renderer, Shots
from mvloma_ros.simulation.scenes import sample_neighbors, sample_scene
from mvloma_ros.simulation.sensor import degrade

_STRANGER_SHARE = 0.04


@dataclass(frozen=True)
class StarBatch:
    """B stars of V posed views. View 0 is the centre."""

    images: Tensor
    """[B, V, 1 or 3, H, W] in 0..1."""
    inverse_depth: Tensor
    """[B, V, H, W]; zero where unknown."""
    intrinsics: Tensor
    """[B, V, 4]: fx, fy, cx, cy."""
    world_from_camera: Tensor
    """[B, V, 4, 4]."""
    holes: bool = False
    """Whether missing depth only means unmeasured. If not, such a point has no match."""


@dataclass(frozen=True)
class StarPlan:
    """A batch before rendering, small enough to come from a worker process."""

    shots: Shots
    related: Tensor
    """[B, V]: false for a view of another scene."""

    def render(
        self, renderer: Renderer, width: int, height: int, device: torch.device
    ) -> StarBatch:
        shots, shape = self.shots.to(device), self.related.shape
        related = self.related.to(device, non_blocking=True)
        brightness, inverse_depth = renderer.render(shots, width, height)
        focal = shots.focal * width
        middle = (torch.full_like(focal, (side - 1) / 2) for side in (width, height))
        return StarBatch(
            degrade(brightness).unflatten(0, shape),
            inverse_depth[:, 0].unflatten(0, shape) * related[..., None, None],
            torch.stack([focal, focal, *middle], dim=1).unflatten(0, shape),
            shots.world_from_camera.unflatten(0, shape),
        )


@dataclass(frozen=True)
class StarPlans(Dataset[StarPlan]):
    """An endless supply. A plan depends only on the seed and its step, so runs can resume."""

    seed: int
    images: int
    views: tuple[int, ...]
    tiles: int
    width: int

    def __getitem__(self, step: int) -> StarPlan:
        rng = np.random.default_rng([self.seed, step])
        views = int(rng.choice(self.views))
        related = rng.random((max(1, self.images // views), views)) > _STRANGER_SHARE
        related[:, :2] = True
        shots = []
        for star in related:
            scene, center, depth = sample_scene(rng, self.tiles, self.width)
            viewpoints = [center, *sample_neighbors(rng, scene, center, depth, views - 1)]
            shots += [
                (scene, view) if same else sample_scene(rng, self.tiles, self.width)[:2]
                for view, same in zip(viewpoints, star, strict=True)
            ]
        return StarPlan(Shots.of(shots), torch.from_numpy(related))
