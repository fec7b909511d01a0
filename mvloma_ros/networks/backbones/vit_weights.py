"""Filling the vision transformer from its authors' files, or from Hugging Face's conversions."""

import re
from dataclasses import replace
from pathlib import Path

import torch

from mvloma_ros.core.errors import InputError
from mvloma_ros.models.tensors import Tensors, read_tensors, renamed, under
from mvloma_ros.networks.backbones.vit import PRETRAINED_GRID, Vit, VitSize

_FROM_AUTHORS = (
    ("^mask_token", None),
    (r"patch_embed\.proj", "embed"),
    (r"attn\.proj", "project"),
    (r"mlp\.w12", "fc1"),
    (r"mlp\.w3", "fc2"),
    (r"(attn|mlp)\.", ""),
)
_HUB_TO_AUTHORS = (
    (r"^layernorm\.", None),
    (r"embeddings\.patch_embeddings\.projection", "patch_embed.proj"),
    (r"embeddings\.position_embeddings", "pos_embed"),
    (r"embeddings\.", ""),
    (r"encoder\.layer", "blocks"),
    (r"attention\.output\.dense", "attn.proj"),
    (r"attention\.attention", "attn"),
    (r"layer_scale(.)\.lambda1", r"ls\1.gamma"),
)


def load_from_authors(size: VitSize, prefix: str, path: Path, _layers: int) -> Vit:
    """The tensors under `prefix`; the file may hold other networks."""
    return _filled(size, under(read_tensors(path), prefix))


def load_dinov2(size: VitSize, path: Path, layers: int) -> Vit:
    """Its first `layers`. The last norm's gain and bias belong to the last layer, and are left."""
    if layers > size.layers:
        raise InputError(f"backbone_layers is {layers}, but this backbone has {size.layers}")
    tensors = {
        name: value
        for name, value in renamed(read_tensors(path), _HUB_TO_AUTHORS).items()
        if not (block := re.match(r"blocks\.(\d+)", name)) or int(block[1]) < layers
    }
    for layer in range(layers):
        for kind in ("weight", "bias"):
            parts = (f"blocks.{layer}.attn.{part}.{kind}" for part in ("query", "key", "value"))
            tensors[f"blocks.{layer}.attn.qkv.{kind}"] = torch.cat([*map(tensors.pop, parts)])
    return _filled(replace(size, layers=layers, grid_offset=0, affine_output=False), tensors)


def _filled(size: VitSize, theirs: Tensors) -> Vit:
    """Every tensor must find its place. The layer scales fold into the layers before them."""
    ours = {name: value.float() for name, value in renamed(theirs, _FROM_AUTHORS).items()}
    positions = ours.pop("pos_embed")
    ours["class_token"] = ours.pop("cls_token") + positions[:, :1]
    ours["positions"] = positions[:, 1:].mT.unflatten(2, (PRETRAINED_GRID, PRETRAINED_GRID))
    for block in (f"blocks.{layer}" for layer in range(size.layers)):
        for name, scale in ("project", "ls1"), ("fc2", "ls2"):
            gamma = ours.pop(f"{block}.{scale}.gamma")
            ours[f"{block}.{name}.weight"] = ours[f"{block}.{name}.weight"] * gamma[:, None]
            ours[f"{block}.{name}.bias"] = ours[f"{block}.{name}.bias"] * gamma
    with torch.device("meta"):
        vit = Vit(size)
    vit.load_state_dict(ours, assign=True)
    return vit
