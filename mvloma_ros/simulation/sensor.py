"""What a real camera does to a picture. Nothing here moves a pixel, so labels stay exact."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

_MARGIN = 16


def degrade(images: Tensor) -> Tensor:
    """[N, 1, H, W] -> the same in 0..1, each image with its own light, blur, noise and JPEG."""

    def uniform(low: float, high: float, share: float = 1.0) -> Tensor:
        """A draw for each image; zero for all but `share` of them."""
        value, chance = torch.rand(2, len(images), 1, 1, 1, device=images.device)
        return (low + (high - low) * value) * (chance < share)

    patches = torch.randn(len(images), 1, 4, 5, device=images.device) * uniform(0, 0.35, 0.7)
    lighting = F.interpolate(patches, images.shape[2:], mode="bilinear").exp()
    exposure = (uniform(-0.4, 0.5) + uniform(-1.3, 0.6, 0.2)).exp()
    images = _blur(
        images * lighting * exposure,
        streak=uniform(0, 1, 0.4).square() * 18,
        direction=uniform(0, math.pi),
        defocus=uniform(0, 0.7) + uniform(0, 1.3, 0.25),
        sharpen=uniform(0, 1.2, 0.3),
    )
    images = images.clamp(1e-3, 1) ** uniform(-0.45, 0.3).exp()
    grain = torch.randn_like(images)
    grain = grain.lerp(2 * F.avg_pool2d(grain, 3, 1, 1), uniform(0, 1, 0.5))
    images = images + grain * uniform(-6.5, -3.6).exp() * (0.5 + images).sqrt()
    return (_compress(images, uniform(0.002, 0.04, 0.6) + 1e-4).clamp(0, 1) * 255).round() / 255


def _blur(
    images: Tensor, streak: Tensor, direction: Tensor, defocus: Tensor, sharpen: Tensor
) -> Tensor:
    """Motion blur, defocus and unsharp masking, as one symmetric filter. Sizes are in pixels."""
    padded = F.pad(images, (_MARGIN,) * 4, mode="reflect")
    height, width = padded.shape[2:]
    fy = torch.fft.fftfreq(height, device=images.device)[:, None]
    fx = torch.fft.rfftfreq(width, device=images.device)
    spread = -2 * math.pi**2 * (fx.square() + fy.square())
    response = torch.sinc(streak * (fx * direction.cos() + fy * direction.sin()))
    response = response * (spread * defocus.square()).exp() * (1 + sharpen * (1 - spread.exp()))
    blurred = torch.fft.irfft2(torch.fft.rfft2(padded) * response, (height, width))
    return blurred[..., _MARGIN:-_MARGIN, _MARGIN:-_MARGIN]


def _compress(images: Tensor, step: Tensor) -> Tensor:
    """Quantise the cosine transform of 8x8 blocks, more coarsely at high frequencies."""
    order = torch.arange(8.0, device=images.device)
    basis = torch.cos(math.pi * order[:, None] * (order + 0.5) / 8)
    basis = F.normalize(basis, dim=1)
    transform = torch.kron(basis, basis)
    steps = step * (1 + 0.4 * (order[:, None] + order)).flatten()
    blocks = F.pixel_unshuffle(images, 8).permute(0, 2, 3, 1)
    quantised = (blocks @ transform.T / steps).round() * steps
    return F.pixel_shuffle((quantised @ transform).permute(0, 3, 1, 2), 8)
