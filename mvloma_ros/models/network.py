"""All the trainable parts of a model, as one module."""

from dataclasses import dataclass
from functools import reduce

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mvloma_ros.models import backbone
from mvloma_ros.models.architecture import Architecture
from mvloma_ros.models.assignment import Assignment, AssignmentHead
from mvloma_ros.models.consensus import Consensus
from mvloma_ros.models.head import DescriptorHead
from mvloma_ros.models.pyramid import ConvBlock, FeatureMaps, Pyramid
from mvloma_ros.models.subpixel import SubpixelHead
from mvloma_ros.models.transformer import StarTransformer, Update


@dataclass(frozen=True)
class Descriptions:
    """What the network knows of K keypoints in each of N separate views."""

    positions: Tensor
    """[N, K, 2], the long side spanning -1..1."""
    descriptors: Tensor
    """[N, K, D]."""
    tokens: Tensor
    """[N, K, D]: the descriptors after the first self-attention."""
    patches: Tensor
    """[N, K, 49, C]."""


class Network(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        channels = architecture.channels
        token_width = None if architecture.backbone == "none" else backbone.WIDTH
        self.pyramid = Pyramid(channels, token_width)
        self.detector = nn.Conv2d(channels, 1, 3, padding=1)
        self.head = DescriptorHead(channels, architecture.width)
        self.transformer = StarTransformer(architecture)
        self.assignment = AssignmentHead(architecture.width)
        self.consensus = Consensus() if architecture.consensus else None
        self.subpixel = SubpixelHead(channels)

    def keypoint_scores(self, maps: FeatureMaps) -> Tensor:
        """[N, h, w]: the logit that a peak there gives a precise match."""
        # The taps are summed in fp32: in bf16, adjacent cells would often tie for a peak.
        count, _, height, width = maps.fine.shape
        taps = self.detector.weight[0].flatten(1).T @ maps.fine.movedim(1, 3).flatten(0, 2).T
        taps = F.pad(taps.view(3, 3, count, height, width), (1, 1, 1, 1)).float()
        shifted = (taps[y, x, :, y : y + height, x : x + width] for y in range(3) for x in range(3))
        return reduce(torch.add, shifted) + self.detector.get_parameter("bias").float()

    def describe(self, maps: FeatureMaps, cells: Tensor) -> Descriptions:
        """cells [N, K, 2]."""
        height, width = maps.fine.shape[2:]
        x, y = (2 * cells + 1).unbind(-1)
        positions = torch.stack([x - width, y - height], dim=-1) / max(height, width)
        descriptors = self.head(maps, cells)
        tokens = self.transformer.prepare(descriptors, positions)
        return Descriptions(positions, descriptors, tokens, self.subpixel.patches(maps.fine, cells))

    def assign(
        self, tokens: Tensor, positions: Tensor, valid: Tensor | None, center_count: int
    ) -> Assignment:
        """The tokens and positions of whole stars, [B, V, K, ...]; valid [B, V, K] if padded."""
        keys = self.assignment(self.transformer(tokens, positions, valid), valid)
        first = keys.assign()
        if self.consensus is None:
            return first
        return self.consensus.assign(self.consensus.guide(keys, first, positions, center_count))


@torch.no_grad()
def fold_for_inference(module: nn.Module) -> None:
    """Merge consecutive linear steps. The outputs stay the same, but training is over."""
    module.eval()
    for part in list(module.modules()):
        if isinstance(part, ConvBlock | Update):
            part.fold()
    module.requires_grad_(False)
