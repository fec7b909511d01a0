"""The trainable convolutional pyramid that the detector and the descriptor head read."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from mvloma_ros.models.runtime import unmixed

SIZE_MULTIPLE = 16


@dataclass(frozen=True)
class FeatureMaps:
    fine: Tensor
    """[N, C, H/2, W/2]. Cell (x, y) is centred on pixel (2x + 0.5, 2y + 0.5)."""
    coarse: tuple[Tensor, Tensor, Tensor]
    """Strides 4, 8 and 16, with 2C, 4C and 4C channels."""


class ConvBlock(nn.Module):
    """Convolution, batch norm, ReLU. A 4x4 kernel halves the size and keeps cell centres true."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3) -> None:
        super().__init__()
        stride = 2 if kernel == 4 else 1
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs)

    def forward(self, features: Tensor) -> Tensor:
        return F.relu(self.norm(self.conv(features)), inplace=True)

    def fold(self) -> None:
        assert isinstance(self.norm, nn.BatchNorm2d)
        self.conv, self.norm = fuse_conv_bn_eval(self.conv, self.norm), nn.Identity()
        self.conv.weight.data = self.conv.weight.contiguous(memory_format=torch.channels_last)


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

    def forward(self, images: Tensor, tokens: Tensor | None) -> FeatureMaps:
        """images [N, 1, H, W] in 0..1, sides multiples of 16; tokens [N, D, h, w]."""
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
        return FeatureMaps(self.up2(_add_resized(x2, self.lateral4(y4))), (y4, y8, y16))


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
