"""Where exactly the centre's keypoint lies in the neighbour, and how sure that is."""

import torch.nn.functional as F
from torch import Tensor, nn

from mvloma_ros.networks.detector import STRIDE, gather_windows, window_offsets

RADIUS = 3
_SIDE = 2 * RADIUS + 1
_CELLS = _SIDE**2


class SubpixelHead(nn.Module):
    """Correlates the middle 3x3 cells of the centre's patch with the neighbour's 7x7 patch."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.embed = nn.Linear(channels, channels)
        self.mlp = nn.Sequential(
            nn.Linear(9 * _CELLS, 128),
            nn.GELU(),
            nn.Linear(128, 128),
            nn.GELU(),
            nn.Linear(128, _CELLS + 1),
        )

    def patches(self, fine: Tensor, cells: Tensor) -> Tensor:
        """fine [N, C, h, w], cells [N, K, 2] -> unit vectors [N, K, 49, C]."""
        embedded = self.embed(gather_windows(fine, cells, RADIUS))
        return F.normalize(embedded, dim=-1).to(embedded.dtype)

    @staticmethod
    def middle(patches: Tensor) -> Tensor:
        """[..., 49, C] -> [..., 9, C]."""
        inner = slice(RADIUS - 1, RADIUS + 2)
        return patches.unflatten(-2, (_SIDE, _SIDE))[..., inner, inner, :].flatten(-3, -2)

    def forward(self, center_middles: Tensor, neighbor_patches: Tensor) -> tuple[Tensor, Tensor]:
        """[..., 9, C] and [..., 49, C] -> offsets from the neighbour's keypoint [..., 2], and the
        log of their expected error along one axis [...], both in pixels."""
        correlation = center_middles @ neighbor_patches.mT
        output = self.mlp((2 * correlation.flatten(-2)).sub_(1)).float()
        weights = (10 * correlation[..., 4, :].float() + output[..., :-1]).softmax(-1)
        offsets = (weights[..., None] * window_offsets(RADIUS, weights.device)).sum(-2) * STRIDE
        return offsets, output[..., -1]
