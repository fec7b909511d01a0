"""One vision transformer for DINOv2 and for DA3, which adds layers that see all views."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mvloma_ros.models.backbones import Backbone
from mvloma_ros.networks.attention import Rotation, attend, join_heads, split_heads
from mvloma_ros.networks.backbones.frozen import standardised

PRETRAINED_GRID = 37
_PATCH = 14
_HEAD_WIDTH = 64
_ROTARY_BASE = 100


@dataclass(frozen=True)
class VitSize:
    width: int
    layers: int
    single_view_layers: int | None = None
    """DA3: from this layer on, the odd ones attend across views."""
    gated: bool = False
    """SwiGLU in the feed-forward layers."""
    grid_offset: float = 0.1
    """The authors' code adds this to the grid when it resizes the position embedding."""
    standardises: bool = True
    affine_output: bool = True


class _Block(nn.Module):
    def __init__(self, size: VitSize, rotary: bool) -> None:
        super().__init__()
        width, self.gated = size.width, size.gated
        hidden = 8 * width // 3 if size.gated else 4 * width
        self.norm1 = nn.LayerNorm(width, eps=1e-6)
        self.qkv = nn.Linear(width, 3 * width)
        if rotary:
            self.q_norm, self.k_norm = nn.LayerNorm(_HEAD_WIDTH), nn.LayerNorm(_HEAD_WIDTH)
        self.project = nn.Linear(width, width)
        self.norm2 = nn.LayerNorm(width, eps=1e-6)
        self.fc1 = nn.Linear(width, 2 * hidden if size.gated else hidden)
        self.fc2 = nn.Linear(hidden, width)

    def forward(self, tokens: Tensor, rotation: Rotation | None = None) -> Tensor:
        heads = tokens.shape[-1] // _HEAD_WIDTH
        query, key, value = split_heads(self.qkv(self.norm1(tokens)), 3 * heads).chunk(3, dim=1)
        if rotation is not None:
            query, key = (
                rotation.apply(part.unflatten(-1, (2, -1))).flatten(-2)
                for part in (self.q_norm(query), self.k_norm(key))
            )
        tokens = tokens + self.project(join_heads(attend(query, key, value)))
        hidden = self.fc1(self.norm2(tokens))
        if self.gated:
            gate, hidden = hidden.chunk(2, dim=-1)
            return tokens + self.fc2(F.silu(gate) * hidden)
        return tokens + self.fc2(F.gelu(hidden))


class Vit(Backbone):
    casts_weights = True

    def __init__(self, size: VitSize) -> None:
        super().__init__()
        self.size, self._split = size, size.single_view_layers or size.layers
        self.embed = nn.Conv2d(3, size.width, _PATCH, _PATCH)
        self.class_token = nn.Parameter(torch.empty(1, 1, size.width))
        self.positions = nn.Parameter(torch.empty(1, size.width, PRETRAINED_GRID, PRETRAINED_GRID))
        self.blocks = nn.Sequential(*(_Block(size, n >= self._split) for n in range(size.layers)))
        if size.single_view_layers:
            self.camera_token = nn.Parameter(torch.empty(1, 2, size.width))
        eps = 1e-6 if size.affine_output and not size.single_view_layers else 1e-5
        self.norm = nn.LayerNorm(size.width, eps, size.affine_output)
        self._resized_positions: Tensor | None = None

    def encode(self, images: Tensor) -> Tensor:
        images = standardised(images) if self.size.standardises else images
        patches = self.embed(images.to(self.positions.dtype))
        grid = patches.shape[2:]
        patches = (patches + self._positions_at(grid)).flatten(2).mT
        tokens = torch.cat([self.class_token.expand(len(images), 1, -1), patches], dim=1)
        tokens = self.blocks[: self._split](tokens)[:, 1:]
        return (tokens if self.size.single_view_layers else self.norm(tokens)).mT.unflatten(2, grid)

    def fuse(self, stars: Tensor) -> Tensor:
        """DA3's tokens are the last layer within views joined to the last across them."""
        if not self.size.single_view_layers:
            return stars
        count, views, _, height, width = stars.shape
        centre, other = self.camera_token.expand(count, -1, -1).chunk(2, dim=1)
        cameras = torch.cat([centre, other.expand(-1, views - 1, -1)], dim=1)
        tokens = local = torch.cat([cameras[:, :, None], stars.flatten(3).mT], dim=2).flatten(0, 1)
        rows, columns = (torch.arange(1, n + 1, device=stars.device) for n in (height, width))
        places = F.pad(torch.cartesian_prod(rows, columns), (0, 0, 1, 0))
        # Across views, position only tells a patch from a camera token.
        within, across = _rotation(places), _rotation(places.clamp(max=1).repeat(views, 1))
        for layer in range(self._split, self.size.layers):
            if layer % 2:
                joined = tokens.reshape(count, -1, tokens.shape[-1])
                tokens = self.blocks[layer](joined, across).view_as(tokens)
            else:
                tokens = local = self.blocks[layer](tokens, within)
        patches = torch.cat([local, self.norm(tokens)], dim=-1)[:, 1:]
        return patches.mT.reshape(count, views, -1, height, width)

    def _positions_at(self, grid: torch.Size) -> Tensor:
        resized = self._resized_positions
        if resized is None or resized.shape[2:] != grid:
            resized = self.positions.float()
            if not self.size.grid_offset:
                resized = F.interpolate(resized, grid, mode="bicubic")
            elif resized.shape[2:] != grid:
                factors = [(side + self.size.grid_offset) / PRETRAINED_GRID for side in grid]
                resized = F.interpolate(resized, scale_factor=factors, mode="bicubic")
            self._resized_positions = resized
        return resized.to(self.positions)


def _rotation(places: Tensor) -> Rotation:
    """Rows and columns [T, 2] each turn one half of a head: the fields are [T, 2, 16]."""
    count = _HEAD_WIDTH // 4
    exponents = torch.arange(count, device=places.device) / count
    angles = places[..., None] * _ROTARY_BASE**-exponents
    return Rotation(angles.cos(), angles.sin())
