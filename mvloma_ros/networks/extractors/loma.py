"""LoMa's extractor, and with another backbone the paper's: DaD keypoints, VGG descriptors."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mvloma_ros.core.architecture import Architecture
from mvloma_ros.models.backbones import BackboneKind
from mvloma_ros.networks.backbones.frozen import FrozenBackbone, standardised
from mvloma_ros.networks.backbones.kinds import LOMA_DINOV2
from mvloma_ros.networks.detector import gather_windows, top_peaks, window_offsets
from mvloma_ros.networks.extractors.encoder_decoder import TOKEN_WIDTH, VGG11, VGG19, EncoderDecoder
from mvloma_ros.networks.extractors.interface import Detections, Extractor, normalised

_SUBPIXEL_TEMPERATURE = 0.5


class LomaExtractor(Extractor):
    def __init__(self, size: Architecture, backbone: BackboneKind | None) -> None:
        super().__init__()
        self.side = size.image_size
        self.detector = EncoderDecoder(VGG11, 1, 3, False, "bicubic").requires_grad_(False)
        self.from_tokens: nn.Module = nn.Identity()
        if backbone and size.backbone != LOMA_DINOV2:
            self.from_tokens = nn.Sequential(
                nn.LayerNorm(backbone.width),
                nn.Linear(backbone.width, TOKEN_WIDTH),
                nn.GELU(),
                nn.Linear(TOKEN_WIDTH, TOKEN_WIDTH),
            )
        self.descriptor = EncoderDecoder(VGG19, size.descriptor_size, 5, bool(backbone), "bilinear")
        same = size.descriptor_size == size.width
        self.project = nn.Identity() if same else nn.Linear(size.descriptor_size, size.width)

    def detect(self, images: Tensor, backbone: FrozenBackbone | None, count: int) -> Detections:
        images = images.expand(-1, 3, -1, -1)
        keypoints, valid = self._keypoints(images, count)
        square = F.interpolate(images, (self.side, self.side), mode="bicubic", antialias=True)
        square, encoded = square.clamp(0, 1), None
        if backbone:
            patches = round(self.side / backbone.kind.patch)
            encoded = backbone.encode(square, (patches, patches))
        positions = self.positions(keypoints, images.shape[2], images.shape[3])
        maps = self.descriptor.encode(square)
        return Detections(keypoints, valid, positions, maps, encoded=encoded)

    def describe(self, found: Detections, tokens: Tensor | None) -> Tensor:
        maps = found.maps
        if tokens is not None:
            maps += (self.from_tokens(tokens.movedim(1, 3)).movedim(3, 1),)
        dense = self.descriptor.decode(maps)
        sampled = F.grid_sample(dense, found.positions[:, None], align_corners=False)[:, :, 0].mT
        return self.project(sampled.to(maps[0].dtype))

    def positions(self, keypoints: Tensor, height: int, width: int) -> Tensor:
        return normalised(keypoints, height, width, long_side=False)

    @torch.no_grad()
    def _keypoints(self, images: Tensor, count: int) -> tuple[Tensor, Tensor]:
        logits = self.detector.eval().decode(self.detector.encode(standardised(images)))
        pixels, best = top_peaks(logits[:, 0], count, radius=1, border=0)
        around = gather_windows(F.pad(logits, (1, 1, 1, 1)), pixels + 1, 1)
        weights = (around / _SUBPIXEL_TEMPERATURE).softmax(2)
        return pixels + (weights * window_offsets(1, images.device)).sum(2), best.isfinite()
