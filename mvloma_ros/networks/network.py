"""All the trainable parts of a model, as one module."""

import torch
from torch import Tensor, nn

from mvloma_ros.core.architecture import Architecture
from mvloma_ros.networks.assignment import Assignment, AssignmentHead, LightGlueKeys
from mvloma_ros.networks.backbones.kinds import backbone_kind
from mvloma_ros.networks.consensus import Consensus
from mvloma_ros.networks.extractors.conv import ConvBlock
from mvloma_ros.networks.extractors.interface import Extractor
from mvloma_ros.networks.extractors.kornia import KorniaExtractor
from mvloma_ros.networks.extractors.loma import LomaExtractor
from mvloma_ros.networks.extractors.small import PyramidExtractor
from mvloma_ros.networks.runtime import Runtime, blocks
from mvloma_ros.networks.subpixel import SubpixelHead
from mvloma_ros.networks.transformer import StarTransformer, Update


class Network(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        # A stored run's optimiser state depends on the order of these parts.
        self.architecture = size = architecture
        self.extractor = _extractor(size)
        self.transformer = StarTransformer(size)
        self.assignment = AssignmentHead(size.width)
        self.consensus = Consensus() if size.consensus else None
        self.subpixel = SubpixelHead(size.channels) if size.extractor == "pyramid" else None
        early = 0 if size.shared_assignment else size.layers - 1
        self.early_assignments = nn.ModuleList(AssignmentHead(size.width) for _ in range(early))

    def place(self, runtime: Runtime) -> None:
        """For inference."""
        for part in self.to(runtime.device).children():
            (part.cast if isinstance(part, Extractor) else part.to)(runtime.dtype)

    def assign(
        self, tokens: Tensor, positions: Tensor, valid: Tensor | None, center_count: int
    ) -> Assignment:
        """The tokens and positions of whole stars, [B, V, K, ...]; valid [B, V, K] if padded."""
        if self.architecture.matcher != "star":
            return self._assign_pairwise(tokens, positions, valid)
        keys = self.assignment(self.transformer(tokens, positions, valid), valid)
        first = keys.assign()
        if self.consensus is None:
            return first
        return self.consensus.assign(self.consensus.guide(keys, first, positions, center_count))

    def _assign_pairwise(
        self, tokens: Tensor, positions: Tensor, valid: Tensor | None
    ) -> Assignment:
        """Each edge gets its own copy of the centre. LoMa does not use matchability."""
        stars, views, count = tokens.shape[:3]
        parts = []
        for edges in blocks(views - 1, stars * count**2, tokens.device):
            mask = None if valid is None else _pairs(valid, edges)
            pairs = self.transformer(_pairs(tokens, edges), _pairs(positions, edges), mask)
            keys = self.assignment(pairs, mask)
            if self.architecture.matcher == "lightglue":
                keys = LightGlueKeys(**vars(keys))
            parts.append(
                Assignment(*(t.view(stars, -1, count) for t in vars(keys.best()).values()))
            )
        return Assignment.of_edges(parts)


def _extractor(size: Architecture) -> Extractor:
    if size.extractor in ("aliked", "xfeat"):
        return KorniaExtractor(size)
    build = PyramidExtractor if size.extractor == "pyramid" else LomaExtractor
    return build(size, backbone_kind(size.backbone))


def _pairs(stars: Tensor, edges: slice) -> Tensor:
    """[B, V, ...] -> [B * edges, 2, ...]."""
    neighbors = stars[:, 1:][:, edges]
    return torch.stack([stars[:, :1].expand_as(neighbors), neighbors], dim=2).flatten(0, 1)


@torch.no_grad()
def fold_for_inference(module: nn.Module) -> None:
    """Merge consecutive linear steps. The outputs stay the same, but training is over."""
    module.eval()
    for part in list(module.modules()):
        if isinstance(part, ConvBlock | Update):
            part.fold()
    module.requires_grad_(False)
