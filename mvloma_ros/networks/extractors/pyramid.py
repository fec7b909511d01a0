"""The trainable convolutional pyramid that the detector and the descriptor head read."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mvloma_ros.networks.extractors.conv import ConvBlock
from mvloma_ros.networks.runtime import unmixed

SIZE_MULTIPLE = 16


class _Residual(nn.Sequential):
    def __init__(self, channels: int) -> None:
        super().__init__(ConvBlock(channels, channels), ConvBlock(channels, channels))

    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)


class Pyramid(nn.Module):
    """An encoder down to stride 16, where the backbone's tokens join, and a decoder back to 2."""

    def __init__(self, channels: int, token_width: int | None) -> None:
        super().__init__()
        c2, c4, c8 = channels, 2 * channels, 4 * channels
        self.down2 = nn.Sequential(ConvBlock(8, c2), ConvBlock(c2, c2))
        self.down4 = nn.Sequential(ConvBlock(c2, c4, 4), _Residual(c4))
        self.down8 = nn.Sequential(ConvBlock(c4, c8, 4), _Residual(c8))
        self.down16 = ConvBlock(c8, c8, 4)
        self.from_tokens = nn.Conv2d(token_width, c8, 1) if token_width else None
        self.mix16 = nn.Sequential(_Residual(c8), _Residual(c8))
        self.up8 = ConvBlock(c8, c8)
        self.lateral8, self.up4 = nn.Conv2d(c8, c4, 1), ConvBlock(c4, c4)
        self.lateral4, self.up2 = nn.Conv2d(c4, c2, 1), ConvBlock(c2, c2)

    def forward(self, images: Tensor, tokens: Tensor | None) -> tuple[Tensor, ...]:
        """images [N, 1, H, W] in 0..1, sides multiples of 16; tokens [N, D, h, w] -> maps at
        strides 2 to 16. At stride 2, cell (x, y) is centred on pixel (2x + 0.5, 2y + 0.5)."""
        cells = F.pixel_unshuffle(_normalise(images), 2)
        x2 = self.down2(cells.to(self.lateral4.weight.dtype, memory_format=torch.channels_last))
        x4 = self.down4(x2)
        x8 = self.down8(x4)
        x16 = self.down16(x8)
        if self.from_tokens is not None:
            x16 = _add_resized(x16, self.from_tokens(tokens))
        y16 = self.mix16(x16)
        y8 = self.up8(_add_resized(x8, y16))
        y4 = self.up4(_add_resized(x4, self.lateral8(y8)))
        return self.up2(_add_resized(x2, self.lateral4(y4))), y4, y8, y16


def _add_resized(fine: Tensor, coarse: Tensor) -> Tensor:
    # Autocast would interpolate in fp32, which doubles the traffic of the largest maps.
    with unmixed(fine.device):
        coarse = coarse.contiguous(memory_format=torch.channels_last)
        return F.interpolate(coarse, fine.shape[2:], mode="bilinear").add_(fine)


def _normalise(images: Tensor) -> Tensor:
    """[N, 1, H, W] -> [N, 2, H, W]: contrast within about 40 pixels, and brightness."""
    moments = F.avg_pool2d(torch.cat([images, images.square()], dim=1), 8)
    mean, square = F.avg_pool2d(moments, 5, 1, 2, count_include_pad=False).chunk(2, dim=1)
    gain = ((square - mean.square()).clamp(min=0) + 0.02**2).rsqrt()
    local = F.interpolate(torch.cat([mean, gain], dim=1), images.shape[2:], mode="bilinear")
    return torch.cat([(images - local[:, :1]) * local[:, 1:], 4 * images - 2], dim=1)
