"""One vector for a whole view, pooled from its keypoints' tokens. It needs no training."""

import zlib

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_AXES = 64
_POWER = 0.25


def global_descriptor(tokens: Tensor) -> Tensor:
    """tokens [K, D] -> their second moments, at unit length; zeros if there are none.

    The matrix power keeps a large or repeated texture from drowning out the rest.
    """
    width = tokens.shape[1]
    axes = min(_AXES, width)
    cosines = torch.cos(
        torch.outer(torch.arange(width) + 0.5, torch.arange(axes)) * torch.pi / width
    )
    directions = F.normalize(tokens.float().cpu() @ F.normalize(cosines, dim=0), dim=1)
    strengths, vectors = torch.linalg.eigh(directions.T @ directions)
    strengths = strengths.clamp(min=0) ** _POWER
    moments = (vectors * (strengths - strengths.mean())) @ vectors.T
    rows, columns = torch.triu_indices(axes, axes)
    return F.normalize(moments[rows, columns], dim=0)


def descriptor_space(network: nn.Module) -> str:
    """A name that differs between networks whose descriptors do not compare."""
    samples = [tensor.detach().flatten()[:256].float() for tensor in network.parameters()]
    return f"moments-{_AXES}-{zlib.crc32(torch.cat(samples).numpy().tobytes()):08x}"
