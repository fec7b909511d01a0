"""Keypoints: the peaks of a learned score.

The pyramid's lie on a grid of stride 2. They need no sub-pixel fit, because each match is later
placed against the centre's patch.
"""

from functools import reduce

import torch
import torch.nn.functional as F
from torch import Tensor

STRIDE = 2
PEAK_RADIUS = 2
BORDER = 2


def top_peaks(
    scores: Tensor, count: int, radius: int = PEAK_RADIUS, border: int = BORDER, jitter: float = 0.0
) -> tuple[Tensor, Tensor]:
    """scores [N, h, w] -> cells [N, count, 2] as (x, y), and their scores [N, count], best first.

    Where there are too few peaks the rest score -inf. `jitter` is noise on the ranking.
    """
    ranks = scores.masked_fill(scores < _local_maximum(scores, radius), -torch.inf)
    ranks = F.pad(F.pad(ranks, (-border,) * 4), (border,) * 4, value=-torch.inf)
    if jitter:
        ranks = ranks + jitter * torch.randn_like(ranks)
    best, index = ranks.flatten(1).topk(min(count, ranks[0].numel()))
    width = scores.shape[2]
    return torch.stack([index % width, index // width], dim=-1), best


def _local_maximum(scores: Tensor, radius: int) -> Tensor:
    """A separable maximum filter: thirty times as fast as `max_pool2d` on a CPU."""
    maximum = F.pad(scores, (radius,) * 4, value=-torch.inf)
    for axis in (1, 2):
        shifts = range(2 * radius + 1)
        shifted = (maximum.narrow(axis, shift, scores.shape[axis]) for shift in shifts)
        maximum = reduce(torch.maximum, shifted)
    return maximum


def cell_centers(cells: Tensor) -> Tensor:
    """Cells [..., 2] -> pixels [..., 2], with the first pixel's centre at (0, 0)."""
    return cells * float(STRIDE) + (STRIDE - 1) / 2


def cells_of(pixels: Tensor) -> Tensor:
    return (pixels / STRIDE).long()


def window_offsets(radius: int, device: torch.device) -> Tensor:
    """The (x, y) steps to each cell of a square window, row by row: [(2 radius + 1)^2, 2]."""
    steps = torch.arange(-radius, radius + 1, device=device)
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=-1).flatten(0, 1)


def gather_windows(maps: Tensor, cells: Tensor, radius: int) -> Tensor:
    """maps [N, C, h, w], cells [N, K, 2] -> [N, K, (2 radius + 1)^2, C]; edges are repeated."""
    count, channels, height, width = maps.shape
    x, y = (cells[:, :, None] + window_offsets(radius, maps.device)).unbind(-1)
    image = torch.arange(count, device=maps.device)[:, None, None]
    index = (image * height + y.clamp(0, height - 1)) * width + x.clamp(0, width - 1)
    rows = maps.permute(0, 2, 3, 1).reshape(-1, channels)
    return rows.index_select(0, index.flatten()).unflatten(0, index.shape)
