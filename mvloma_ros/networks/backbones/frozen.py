"""How the extractors call a backbone."""

import torch
import torch.nn.functional as F
from torch import Tensor

from mvloma_ros.models.backbones import Backbone, BackboneKind
from mvloma_ros.networks.runtime import Runtime

_RGB_MEAN = (0.485, 0.456, 0.406)
_RGB_STD = (0.229, 0.224, 0.225)


class FrozenBackbone:
    """A backbone on its device, fed images of any size."""

    def __init__(self, backbone: Backbone, kind: BackboneKind, runtime: Runtime) -> None:
        dtype = runtime.dtype if backbone.casts_weights else torch.float32
        self.module = backbone.eval().requires_grad_(False).to(runtime.device, dtype)
        self.kind, self._runtime = kind, runtime
        self._mixed = dtype != runtime.dtype

    @torch.no_grad()
    def encode(self, images: Tensor, grid: tuple[int, int]) -> Tensor:
        """Grey or RGB images, resized to `grid` patches."""
        size = [cells * self.kind.patch for cells in grid]
        images = F.interpolate(images, size, mode="bilinear", antialias=True)
        with self._runtime.autocast(self._mixed):
            return self.module.encode(images.expand(-1, 3, -1, -1)).to(self._runtime.dtype)

    @torch.no_grad()
    def fuse(self, stars: Tensor) -> Tensor:
        with self._runtime.autocast(self._mixed):
            return self.module.fuse(stars).to(self._runtime.dtype)


def standardised(images: Tensor) -> Tensor:
    """RGB [N, 3, H, W] in 0..1, by ImageNet's statistics."""
    channels = zip(images.unbind(1), _RGB_MEAN, _RGB_STD, strict=True)
    return torch.stack([(channel - mean) / std for channel, mean, std in channels], dim=1)
