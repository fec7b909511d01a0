"""The star matcher: attention within each view, and between the centre and its neighbours."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from mvloma_ros.core.architecture import Architecture
from mvloma_ros.networks.attention import Rotation, attend, join_heads, split_heads
from mvloma_ros.networks.runtime import block_elements


class Update(nn.Module):
    """Adds to each token what a feed-forward network makes of it and its attention message."""

    def __init__(self, width: int, message_width: int) -> None:
        super().__init__()
        self.project: nn.Module = nn.Linear(message_width, width)
        self.expand = nn.Linear(2 * width, 2 * width)
        self.reduce = nn.Sequential(nn.LayerNorm(2 * width), nn.GELU(), nn.Linear(2 * width, width))
        # Small residuals make an untrained matcher a nearest-neighbour matcher.
        nn.init.normal_(self.reduce[-1].get_parameter("weight"), std=0.01)

    def forward(self, tokens: Tensor, heads: Tensor) -> Tensor:
        message = self.project(join_heads(heads))
        return tokens + self.reduce(self.expand(torch.cat([tokens, message], dim=-1)))

    def fold(self) -> None:
        """Merge the attention's output projection into the linear layer that follows it."""
        assert isinstance(self.project, nn.Linear)
        for_tokens, for_message = self.expand.weight.chunk(2, dim=1)
        weight = torch.cat([for_tokens, for_message @ self.project.weight], dim=1)
        self.expand.bias = nn.Parameter(self.expand.bias + for_message @ self.project.bias)
        self.expand.weight = nn.Parameter(weight)
        self.project = nn.Identity()


class SelfBlock(nn.Module):
    def __init__(self, size: Architecture) -> None:
        super().__init__()
        self.heads = size.heads
        self.qkv = nn.Linear(size.width, 3 * size.heads * size.head_width)
        # Equal queries and keys, once rotated, make a keypoint start by attending to those nearby.
        nn.init.constant_(self.qkv.bias[: 2 * size.heads * size.head_width], 1.0)
        self.update = Update(size.width, size.heads * size.head_width)

    def forward(self, tokens: Tensor, rotation: Rotation, valid: Tensor | None) -> Tensor:
        """tokens [N, K, D], valid [N, K] -> [N, K, D]."""
        query, key, value = split_heads(self.qkv(tokens), 3 * self.heads).chunk(3, dim=1)
        return self.update(tokens, attend(rotation.apply(query), rotation.apply(key), value, valid))


class CrossBlock(nn.Module):
    """The centre reads all neighbours under one softmax; then they read the updated centre.

    In a pairwise model both sides read each other at once.
    """

    def __init__(self, size: Architecture) -> None:
        super().__init__()
        self.heads, self.in_turn = size.heads, size.matcher == "star"
        self.key_value = nn.Linear(size.width, 2 * size.heads * size.head_width)
        # Large enough that a keypoint attends mostly to its look-alikes from the first step.
        nn.init.normal_(self.key_value.weight, std=size.width**-0.5)
        self.update = Update(size.width, size.heads * size.head_width)

    def project(self, tokens: Tensor) -> tuple[Tensor, ...]:
        """Keys, which also serve as queries, and values: [B, H, N, head width] each."""
        return split_heads(self.key_value(tokens), 2 * self.heads).chunk(2, dim=1)

    def forward(self, groups: list[Tensor], valid: Tensor | None) -> None:
        """Replaces each of `groups`, [B, n, K, D], the first being the centre. valid [B, V, K]."""
        center = groups[0][:, 0]
        center_valid = None if valid is None else valid[:, 0]
        neighbors_valid = None if valid is None else valid[:, 1:].flatten(1)
        keys, values = self.project(torch.cat(groups[1:], dim=1).flatten(1, 2))
        center_keys, center_values = self.project(center)
        center = self.update(center, attend(center_keys, keys, values, neighbors_valid))
        groups[0] = center[:, None]
        if self.in_turn:
            center_keys, center_values = self.project(center)
        lengths = [group.shape[1] * group.shape[2] for group in groups[1:]]
        for index, queries in enumerate(keys.split(lengths, dim=2), start=1):
            message = attend(queries, center_keys, center_values, center_valid)
            groups[index] = self.update(groups[index].flatten(1, 2), message).view_as(groups[index])


class StarTransformer(nn.Module):
    """Positions are [..., K, 2], with the image's long side spanning -1..1."""

    def __init__(self, size: Architecture) -> None:
        super().__init__()
        count = size.head_width // 2
        # Wavelengths from several images down to a few keypoint spacings, in all directions.
        radius = torch.logspace(-0.7, 1.4, count)
        angle = torch.arange(count) * math.pi * (3 - math.sqrt(5))
        self.frequencies = nn.Parameter(torch.stack([angle.cos(), angle.sin()]) * radius)
        self.self_blocks = nn.ModuleList(SelfBlock(size) for _ in range(size.layers))
        self.cross_blocks = nn.ModuleList(CrossBlock(size) for _ in range(size.layers))

    def rotation(self, positions: Tensor) -> Rotation:
        """positions [N, K, 2]."""
        angles = (positions[:, None, :, :, None] * self.frequencies.float()).sum(-2)
        dtype = self.frequencies.dtype
        return Rotation(angles.cos().to(dtype), angles.sin().to(dtype))

    def prepare(
        self, descriptors: Tensor, positions: Tensor, valid: Tensor | None = None
    ) -> Tensor:
        """The first self-attention: [N, K, D]. It sees one view, so a keyframe runs it once."""
        return self.self_blocks[0](descriptors, self.rotation(positions), valid)

    def layers(
        self, tokens: Tensor, positions: Tensor, valid: Tensor | None
    ) -> Iterator[list[Tensor]]:
        """From prepared tokens [B, V, K, D], yield each layer's, in groups of views to be joined.

        The neighbours pass in groups so that temporaries stay small however large the star is.
        """
        views = tokens.shape[1]
        fitting = max(1, block_elements(tokens.device) // (2 * tokens[:, 0].numel()))
        step = views if tokens.requires_grad else fitting
        spans = [slice(0, 1), *(slice(start, start + step) for start in range(1, views, step))]
        groups = [tokens[:, span] for span in spans]
        rotations = [self.rotation(positions[:, span].flatten(0, 1)) for span in spans]
        for layer, cross_block in enumerate(self.cross_blocks):
            for index, span in enumerate(spans if layer else ()):
                mask = None if valid is None else valid[:, span].flatten(0, 1)
                group = self.self_blocks[layer](groups[index].flatten(0, 1), rotations[index], mask)
                groups[index] = group.view_as(groups[index])
            cross_block(groups, valid)
            yield groups

    def forward(self, tokens: Tensor, positions: Tensor, valid: Tensor | None = None) -> Tensor:
        """The last layer's tokens, [B, V, K, D]."""
        *_, groups = self.layers(tokens, positions, valid)
        return torch.cat(groups, dim=1)
