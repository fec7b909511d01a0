"""The descriptor head, evaluated at keypoints only."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mvloma_ros.models.detector import gather_windows
from mvloma_ros.models.pyramid import FeatureMaps


class DescriptorHead(nn.Module):
    """An MLP on every level of the pyramid, sampled at the keypoint."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.mlp = nn.Sequential(
            nn.Linear(11 * channels, 3 * width),
            nn.GELU(),
            nn.Linear(3 * width, width),
            nn.LayerNorm(width),
        )

    def forward(self, maps: FeatureMaps, cells: Tensor) -> Tensor:
        """cells [N, K, 2] -> descriptors [N, K, D]."""
        height, width = maps.fine.shape[2:]
        x, y = (2 * cells + 1).unbind(-1)
        grid = torch.stack([x / width - 1, y / height - 1], dim=-1)[:, None]
        samples = [gather_windows(maps.fine, cells, 0)[:, :, 0]]
        for level in maps.coarse:
            sampled = F.grid_sample(level.float(), grid, "bilinear", "border", align_corners=False)
            samples.append(sampled[:, :, 0].mT.to(level.dtype))
        return self.mlp(torch.cat(samples, dim=-1))
