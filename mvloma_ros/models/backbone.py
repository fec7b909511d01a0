"""The frozen backbone: the first layers of DINOv2-S."""

import logging
import math
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from mvloma_ros.errors import InputError
from mvloma_ros.models.attention import attend, join_heads, split_heads

logger = logging.getLogger(__name__)

HUB_NAME = "facebook/dinov2-small"
HUB_REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
WIDTH = 384
_HEADS = 6
_PATCH = 14
_PRETRAINED_GRID = 37
_RGB_MEAN = (0.485, 0.456, 0.406)
_RGB_STD = (0.229, 0.224, 0.225)


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(WIDTH, eps=1e-6)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.project = nn.Linear(WIDTH, WIDTH)
        self.norm2 = nn.LayerNorm(WIDTH, eps=1e-6)
        self.fc1 = nn.Linear(WIDTH, 4 * WIDTH)
        self.fc2 = nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = split_heads(self.qkv(self.norm1(tokens)), 3 * _HEADS).chunk(3, dim=1)
        tokens = tokens + self.project(join_heads(attend(query, key, value)))
        return tokens + self.fc2(F.gelu(self.fc1(self.norm2(tokens))))


class Dinov2(nn.Module):
    """Grey images [N, 1, H, W] in 0..1 -> patch tokens [N, 384, h, w], h * w near `tokens`."""

    def __init__(self, layers: int, tokens: int) -> None:
        super().__init__()
        self.tokens = tokens
        self.embed = nn.Conv2d(3, WIDTH, _PATCH, _PATCH)
        self.class_token = nn.Parameter(torch.empty(1, 1, WIDTH))
        self.positions = nn.Parameter(torch.empty(1, WIDTH, _PRETRAINED_GRID, _PRETRAINED_GRID))
        self.blocks = nn.Sequential(*(_Block() for _ in range(layers)))
        self._resized_positions: Tensor | None = None

    def forward(self, images: Tensor) -> Tensor:
        height, width = images.shape[2:]
        shrink = math.sqrt(self.tokens / (height * width))
        grid = max(1, round(height * shrink)), max(1, round(width * shrink))
        size = grid[0] * _PATCH, grid[1] * _PATCH
        grey = F.interpolate(images, size, mode="bilinear", antialias=True)
        rgb = torch.cat([(grey - m) / s for m, s in zip(_RGB_MEAN, _RGB_STD, strict=True)], dim=1)
        patches = self.embed(rgb.to(self.embed.weight.dtype)) + self._positions_at(grid)
        tokens = torch.cat([self.class_token.expand(len(images), 1, -1), patches.flatten(2).mT], 1)
        return F.layer_norm(self.blocks(tokens)[:, 1:], (WIDTH,)).mT.unflatten(2, grid)

    def _positions_at(self, grid: tuple[int, int]) -> Tensor:
        resized = self._resized_positions
        if resized is None or resized.shape[2:] != grid:
            resized = F.interpolate(self.positions.float(), grid, mode="bicubic")
            self._resized_positions = resized
        return resized.to(self.positions)


def load_backbone(layers: int, tokens: int, weights: Path | None = None) -> Dinov2:
    """Read the hub's `model.safetensors`: from `weights` if given, else from the hub's cache."""
    path = weights or _download()
    try:
        state = _from_hub_names(load_file(path), layers)
    except (OSError, SafetensorError, KeyError) as error:
        raise InputError(
            f"cannot read {layers} backbone layers from {path} ({error}); "
            f"it must be model.safetensors of {HUB_NAME}"
        ) from error
    with torch.device("meta"):
        backbone = Dinov2(layers, tokens)
    backbone.load_state_dict(state, assign=True)
    return backbone.float().requires_grad_(False).eval()


def _download() -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(HUB_NAME, "model.safetensors", revision=HUB_REVISION)
    if isinstance(cached, str):
        return Path(cached)
    logger.info("Downloading %s (88 MB, once)", HUB_NAME)
    try:
        return Path(hf_hub_download(HUB_NAME, "model.safetensors", revision=HUB_REVISION))
    except Exception as error:
        raise InputError(
            f"cannot download {HUB_NAME} ({type(error).__name__}); connect to the internet once, "
            "set backbone_weights to a copy of its model.safetensors, or use the model mvloma-xs"
        ) from error


def _from_hub_names(hub: dict[str, Tensor], layers: int) -> dict[str, Tensor]:
    """Rename the tensors, join query, key and value, and fold the layer scales."""
    positions = hub["embeddings.position_embeddings"]
    state = {
        "class_token": hub["embeddings.cls_token"] + positions[:, :1],
        "positions": positions[:, 1:].mT.unflatten(2, (_PRETRAINED_GRID, _PRETRAINED_GRID)),
    }
    for kind in ("weight", "bias"):
        state[f"embed.{kind}"] = hub[f"embeddings.patch_embeddings.projection.{kind}"]
        for layer in range(layers):
            theirs, ours = f"encoder.layer.{layer}", f"blocks.{layer}"
            state[f"{ours}.qkv.{kind}"] = torch.cat(
                [hub[f"{theirs}.attention.attention.{n}.{kind}"] for n in ("query", "key", "value")]
            )
            for name, source in ("norm1", "norm1"), ("norm2", "norm2"), ("fc1", "mlp.fc1"):
                state[f"{ours}.{name}.{kind}"] = hub[f"{theirs}.{source}.{kind}"]
            for name, source, scale in (
                ("project", "attention.output.dense", hub[f"{theirs}.layer_scale1.lambda1"]),
                ("fc2", "mlp.fc2", hub[f"{theirs}.layer_scale2.lambda1"]),
            ):
                per_row = scale[:, None] if kind == "weight" else scale
                state[f"{ours}.{name}.{kind}"] = hub[f"{theirs}.{source}.{kind}"] * per_row
    return state
