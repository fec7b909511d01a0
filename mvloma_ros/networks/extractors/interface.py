"""An extractor works in two steps, because a multi-view backbone's tokens wait for the star."""

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mvloma_ros.networks.backbones.frozen import FrozenBackbone

_BORROWING_RADIUS = 3.0


@dataclass(frozen=True)
class Detections:
    """K keypoints in each of N separate views, and what is needed to describe them."""

    keypoints: Tensor
    """[N, K, 2] pixels, with the first pixel's centre at (0, 0)."""
    valid: Tensor | None
    """[N, K]: false for padding."""
    positions: Tensor
    """[N, K, 2], the long side spanning -1..1."""
    maps: tuple[Tensor, ...]
    """[N, C, h, w] each."""
    descriptors: Tensor | None = None
    """[N, K, C], from an extractor that has no maps."""
    encoded: Tensor | None = None
    """The backbone's single-view output, where `describe` needs its tokens."""
    scores: Tensor | None = None
    """[N, h, w] logits, from a detector that learns."""

    def only(self, wanted: Tensor) -> "Detections":
        """Of a single view: the valid keypoints that are `wanted`, [1, K]."""
        kept = (wanted if self.valid is None else wanted & self.valid)[0].nonzero()[:, 0]
        return replace(
            self,
            keypoints=self.keypoints[:, kept],
            valid=None,
            positions=self.positions[:, kept],
            descriptors=None if self.descriptors is None else self.descriptors[:, kept],
        )

    def padded(self, size: int) -> "Detections":
        """Keypoints that are all valid, followed by padding up to `size`."""
        count = self.keypoints.shape[1]
        if size == count:
            return self
        spare = 0, 0, 0, size - count
        return replace(
            self,
            keypoints=F.pad(self.keypoints, spare),
            valid=torch.arange(size, device=self.keypoints.device)[None] < count,
            positions=F.pad(self.positions, spare),
            descriptors=None if self.descriptors is None else F.pad(self.descriptors, spare),
        )


class Extractor(nn.Module):
    colour = True
    """Whether it makes use of colour. If not, it must be given grey."""

    def detect(self, images: Tensor, backbone: FrozenBackbone | None, count: int) -> Detections:
        """images [N, 1 or 3, H, W] in 0..1."""
        raise NotImplementedError

    def describe(self, found: Detections, tokens: Tensor | None) -> Tensor:
        """With the backbone's tokens [N, C, h, w] -> [N, K, the matcher's width]."""
        raise NotImplementedError

    def moved(self, found: Detections, keypoints: Tensor, height: int, width: int) -> Detections:
        """The same views, of that size, with these `keypoints` [N, K, 2] in place of their own."""
        positions, descriptors = self.positions(keypoints, height, width), found.descriptors
        if descriptors is not None:
            # Without maps, a keypoint can only borrow from one that was found beside it.
            known = F.pad(found.keypoints, (0, 0, 0, 1), value=-_BORROWING_RADIUS)
            gaps, nearest = torch.cdist(keypoints, known).min(2, keepdim=True)
            descriptors = F.pad(descriptors, (0, 0, 0, 1)).take_along_dim(nearest, 1)
            descriptors = descriptors * (gaps < _BORROWING_RADIUS)
        return replace(
            found, keypoints=keypoints, valid=None, positions=positions, descriptors=descriptors
        )

    def positions(self, keypoints: Tensor, height: int, width: int) -> Tensor:
        return normalised(keypoints, height, width)

    def cast(self, dtype: torch.dtype) -> None:
        self.to(dtype)


def normalised(pixels: Tensor, height: int, width: int, long_side: bool = True) -> Tensor:
    """Pixels [..., 2] -> the same with the image's long side, or else each side, spanning -1..1."""
    x, y = (2 * pixels + 1).unbind(-1)
    if long_side:
        return torch.stack([x - width, y - height], dim=-1) / max(height, width)
    return torch.stack([x / width - 1, y / height - 1], dim=-1)
