"""The public pairwise checkpoints, and how their tensors map onto our modules."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

from mvloma_ros.core.architecture import Architecture
from mvloma_ros.models.downloads import WeightsFile
from mvloma_ros.models.tensors import Tensors, fitting, read_tensors, renamed
from mvloma_ros.networks.backbones.kinds import LOMA_DINOV2, LOMA_DINOV2_PREFIX, LOMA_RELEASES
from mvloma_ros.networks.extractors.encoder_decoder import VGG11, VGG19
from mvloma_ros.networks.network import Network

Rules = Iterator[tuple[str, str | None]]


@dataclass(frozen=True)
class PublicModel:
    architecture: Architecture
    files: tuple[WeightsFile, ...]
    """The matcher's, then the extractor's if that is apart."""

    def load(self, paths: Sequence[Path]) -> Network:
        """Every tensor finds its place, but for those that `_matcher_rules` drop."""
        size, network = self.architecture, Network(self.architecture)
        with fitting(paths[0], f"the weights of {self.files[0].name}"):
            tensors = _regrouped(renamed(read_tensors(paths[0]), _matcher_rules(size)), size)
            if size.extractor == "loma":
                tensors = _without_conv_biases(renamed(tensors, _loma_rules()))
            else:
                prefix = "extractor.detector." + "net." * (size.extractor == "xfeat")
                tensors |= renamed(read_tensors(paths[1]), [("^", prefix)])
            network.load_state_dict(tensors)
        return network


def _loma(file: str, backbone: str, descriptor_size: int, width: int) -> PublicModel:
    size = _pairwise(
        extractor="loma",
        backbone=backbone,
        descriptor_size=descriptor_size,
        matcher="loma",
        width=width,
        heads=width // 64,
    )
    return PublicModel(size, (WeightsFile(LOMA_RELEASES, file),))


_pairwise = partial(
    Architecture,
    backbone="none",
    matcher="lightglue",
    layers=9,
    shared_assignment=False,
    consensus=False,
)
_XFEAT = "https://github.com/verlab/accelerated_features/raw/main/weights"
PUBLIC = {
    "loma-b": _loma("loma_B.pt", LOMA_DINOV2, 256, 256),
    "loma-b128": _loma("loma_B128.pth", "none", 128, 256),
    "loma-l": _loma("loma_L.pth", LOMA_DINOV2, 256, 512),
    "aliked-lightglue": PublicModel(
        _pairwise(extractor="aliked", width=256, heads=4),
        (
            WeightsFile(
                "https://github.com/cvg/LightGlue/releases/download/v0.1_arxiv",
                "aliked_lightglue.pth",
                "d975e965b105311a6143194852297dff4f02aea5cc2e10cecfed966ca0e22503",
            ),
            WeightsFile(
                "https://github.com/Shiaoming/ALIKED/raw/main/models",
                "aliked-n16.pth",
                "5be8704840ed662d9d8c561bf7279c222092674e7eb05fd0feab94899e9d82f2",
            ),
        ),
    ),
    "xfeat-lighterglue": PublicModel(
        _pairwise(extractor="xfeat", width=96, layers=6, head_width=96),
        (
            WeightsFile(
                _XFEAT,
                "xfeat-lighterglue.pt",
                "766102df37f11189efe5b0811d1f47c72b22629b79bfabfcfff9d2a2f84654b8",
            ),
            WeightsFile(
                _XFEAT,
                "xfeat.pt",
                "0f5187fd7bedd26c7fe6acc9685444493a165a35ecc087b33c2db3627f3ea10b",
            ),
        ),
    ),
}


def _matcher_rules(size: Architecture) -> Rules:
    # A copy of XFeat, the heads for stopping early, and what the backbone loads for itself.
    yield rf"^extractor\.|token_confidence|confidence_thresholds|^{LOMA_DINOV2_PREFIX}", None
    yield r"^matcher\.", ""
    yield rf"^(transformers|log_assignment)\.([{size.layers}-9]|\d\d)\.", None  # as LoMa does
    yield r"^transformers\.(\d+)\.(self|cross)_attn", r"transformer.\2_blocks.\1"
    yield rf"^log_assignment\.{size.layers - 1}", "assignment"
    yield "^log_assignment", "early_assignments"
    yield "^input_proj", "extractor.project"
    yield "final_proj", "project"
    yield r"\.(out_proj|to_out)\.", ".update.project."
    for theirs, ours in (0, "expand"), (1, "reduce.0"), (3, "reduce.2"):
        yield rf"\.ffn\.{theirs}\.", f".update.{ours}."


def _regrouped(tensors: Tensors, size: Architecture) -> Tensors:
    """They interleave query, key and value, and the two numbers that each frequency turns."""
    tensors["transformer.frequencies"] = tensors.pop("posenc.Wr.weight").T
    for layer in range(size.layers):
        own, cross = (f"transformer.{kind}_blocks.{layer}" for kind in ("self", "cross"))
        for kind in ("weight", "bias"):
            *turned, value = tensors.pop(f"{own}.Wqkv.{kind}").unflatten(0, (-1, 3)).unbind(1)
            halves = (t.unflatten(0, (size.heads, -1, 2)).transpose(1, 2) for t in turned)
            tensors[f"{own}.qkv.{kind}"] = torch.cat([*(t.flatten(0, 2) for t in halves), value])
            parts = [tensors.pop(f"{cross}.{part}.{kind}") for part in ("to_qk", "to_v")]
            tensors[f"{cross}.key_value.{kind}"] = torch.cat(parts)
    return tensors


def _loma_rules() -> Rules:
    yield r"encoder\.vgg\.", "encoder."
    for name, depths in ("detector", VGG11), ("descriptor", VGG19):
        for stage, depth in enumerate(depths):
            for block in range(depth):
                # Three of their layers make a block, and a pooling layer ends each stage.
                first = 3 * (sum(depths[:stage]) + block) + stage
                for layer, part in enumerate(("conv", "norm"), start=first):
                    ours = f"_{name}.stages.{stage}.{block}.{part}."
                    yield rf"^_{name}\.encoder\.layers\.{layer}\.", ours
    for level, stride in enumerate((1, 2, 4, 8, 14)):
        yield rf"decoder\.layers\.{stride}\.", f"refiners.{level}."
    for theirs, ours in ("3", "1"), ("0", "0.conv"), ("1", "0.norm"):
        yield rf"block1\.{theirs}\.", f"enter.{ours}."
        yield rf"hidden_blocks\.(\d)\.{theirs}\.", rf"blocks.\1.{ours}."
    yield "out_conv", "leave"
    yield "^_", "extractor."


def _without_conv_biases(tensors: Tensors) -> Tensors:
    """A bias before a batch norm only shifts its mean."""
    for block in [name.removesuffix("conv.bias") for name in tensors if name.endswith("conv.bias")]:
        mean = f"{block}norm.running_mean"
        tensors[mean] = tensors[mean] - tensors.pop(f"{block}conv.bias")
    return tensors
