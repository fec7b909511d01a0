"""The shipped models' extractor: a learned detector and a descriptor head on one pyramid."""

import math
from functools import reduce

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mvloma_ros.core.architecture import Architecture
from mvloma_ros.core.errors import InputError
from mvloma_ros.models.backbones import BackboneKind
from mvloma_ros.networks.backbones.frozen import FrozenBackbone
from mvloma_ros.networks.detector import STRIDE, cell_centers, cells_of, gather_windows, top_peaks
from mvloma_ros.networks.extractors.interface import Detections, Extractor, normalised
from mvloma_ros.networks.extractors.pyramid import SIZE_MULTIPLE, Pyramid

# Shuffles the ranking, so that training also tries the peaks it has a low opinion of.
_RANK_JITTER = 0.3


class PyramidExtractor(Extractor):
    colour = False

    def __init__(self, size: Architecture, backbone: BackboneKind | None) -> None:
        super().__init__()
        if backbone and backbone.multi_view:
            raise InputError(
                f"{size.backbone} would move the pyramid's keypoints with every star; "
                "use it with the loma extractor, as config/train_paper.yaml does"
            )
        self.tokens = size.backbone_tokens
        self.pyramid = Pyramid(size.channels, backbone.width if backbone else None)
        self.detector = nn.Conv2d(size.channels, 1, 3, padding=1)
        self.head = nn.Sequential(
            nn.Linear(11 * size.channels, 3 * size.width),
            nn.GELU(),
            nn.Linear(3 * size.width, size.width),
            nn.LayerNorm(size.width),
        )

    def detect(self, images: Tensor, backbone: FrozenBackbone | None, count: int) -> Detections:
        height, width = images.shape[2:]
        padding = 0, -width % SIZE_MULTIPLE, 0, -height % SIZE_MULTIPLE
        padded = F.pad(images, padding, mode="replicate")
        tokens = backbone.encode(padded, self._grid(*padded.shape[2:])) if backbone else None
        maps = self.pyramid(padded, tokens)
        scores = self._scores(maps[0])[:, : height // STRIDE, : width // STRIDE]
        cells, best = top_peaks(scores.detach(), count, jitter=_RANK_JITTER * self.training)
        keypoints = cell_centers(cells)
        valid = None if self.training else best.isfinite()
        positions = self.positions(keypoints, height, width)
        return Detections(keypoints, valid, positions, maps, scores=scores)

    def describe(self, found: Detections, tokens: Tensor | None) -> Tensor:
        """An MLP on every level of the pyramid, evaluated at the keypoints only."""
        fine, *coarse = found.maps
        height, width = (STRIDE * side for side in fine.shape[2:])
        grid = normalised(found.keypoints, height, width, long_side=False)[:, None]
        samples = [gather_windows(fine, cells_of(found.keypoints), 0)[:, :, 0]]
        for level in coarse:
            sampled = F.grid_sample(level.float(), grid, "bilinear", "border", align_corners=False)
            samples.append(sampled[:, :, 0].mT.to(level.dtype))
        return self.head(torch.cat(samples, dim=-1))

    def positions(self, keypoints: Tensor, height: int, width: int) -> Tensor:
        height, width = (side + -side % SIZE_MULTIPLE for side in (height, width))
        return normalised(keypoints, height, width)

    def _grid(self, height: int, width: int) -> tuple[int, int]:
        """Training's small images get patches as large, in pixels, as a VGA image will."""
        tokens = self.tokens * height * width // (640 * 480) if self.training else self.tokens
        shrink = math.sqrt(tokens / (height * width))
        return max(1, round(height * shrink)), max(1, round(width * shrink))

    def _scores(self, fine: Tensor) -> Tensor:
        """[N, h, w]: the logit that a peak there gives a precise match."""
        # The taps are summed in fp32: in bf16, adjacent cells would often tie for a peak.
        count, _, height, width = fine.shape
        taps = self.detector.weight[0].flatten(1).T @ fine.movedim(1, 3).flatten(0, 2).T
        taps = F.pad(taps.view(3, 3, count, height, width), (1, 1, 1, 1)).float()
        shifted = (taps[y, x, :, y : y + height, x : x + width] for y in range(3) for x in range(3))
        return reduce(torch.add, shifted) + self.detector.get_parameter("bias").float()
