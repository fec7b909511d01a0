"""A VGG encoder with convolutional refiners: DaD, LoMa's descriptor and the paper's head."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mvloma_ros.networks.extractors.conv import ConvBlock
from mvloma_ros.networks.runtime import unmixed

VGG11, VGG19 = (1, 1, 2, 2), (2, 2, 4, 4)
"""Convolutions at strides 1, 2, 4 and 8."""
TOKEN_WIDTH = 1024
_CHANNELS = (64, 128, 256, 512)
# From stride 1 to the backbone's tokens: each refiner's width, and the context it hands on.
_HIDDEN = (32, 64, 256, 512, 768)
_CONTEXT = (1, 32, 128, 256, 512)


def _mixing(inputs: int, width: int, kernel: int, groups: int) -> nn.Sequential:
    return nn.Sequential(ConvBlock(inputs, width, kernel, groups), nn.Conv2d(width, width, 1))


class _Refiner(nn.Module):
    def __init__(self, inputs: int, width: int, outputs: int, blocks: int) -> None:
        super().__init__()
        self.enter = _mixing(inputs, width, 1, 1)
        self.blocks = nn.Sequential(*(_mixing(width, width, 5, width) for _ in range(blocks)))
        self.leave = nn.Conv2d(width, outputs, 1)

    def forward(self, features: Tensor) -> Tensor:
        features = self.enter(features)
        return self.leave((features + self.blocks(features)) / 1.4)


class EncoderDecoder(nn.Module):
    """From coarse to fine, each refiner adds to the output and hands context to the next."""

    def __init__(
        self, depths: Sequence[int], outputs: int, blocks: int, tokens: bool, upsampling: str
    ) -> None:
        super().__init__()
        self.outputs, self.upsampling = outputs, upsampling
        self.stages = nn.ModuleList(
            nn.Sequential(*(ConvBlock(width if n else inputs, width) for n in range(depth)))
            for inputs, width, depth in zip((3, *_CHANNELS), _CHANNELS, depths, strict=False)
        )
        widths = (*_CHANNELS, TOKEN_WIDTH) if tokens else _CHANNELS
        from_coarser = (*_CONTEXT[1 : len(widths)], 0)
        self.refiners = nn.ModuleList(
            _Refiner(width + from_coarser[n], _HIDDEN[n], outputs + _CONTEXT[n], blocks)
            for n, width in enumerate(widths)
        )

    def encode(self, images: Tensor) -> tuple[Tensor, ...]:
        """RGB [N, 3, H, W] -> maps at strides 1, 2, 4 and 8."""
        dtype = next(self.parameters()).dtype
        maps = [self.stages[0](images.to(dtype, memory_format=torch.channels_last))]
        for stage in self.stages[1:]:
            maps.append(stage(F.max_pool2d(maps[-1], 2)))
        return tuple(maps)

    def decode(self, maps: Sequence[Tensor]) -> Tensor:
        """The encoder's maps, then the tokens if it takes any -> [N, outputs, H, W] in fp32."""
        refined = self.refiners[-1](maps[-1])
        output = refined[:, : self.outputs].float()
        for level in reversed(range(len(maps) - 1)):
            size = maps[level].shape[2:]
            with unmixed(output.device):
                output = F.interpolate(output, size, mode=self.upsampling)
                context = F.interpolate(refined[:, self.outputs :], size, mode="bilinear")
            refined = self.refiners[level](torch.cat([maps[level], context], dim=1))
            output = output.add_(refined[:, : self.outputs])
        return output
