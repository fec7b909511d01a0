"""Attention, by the fastest route for the device."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from mvloma_ros.networks.runtime import block_elements

# Finite, so that a view without any keypoint gives a uniform softmax instead of NaN.
MASKED = -1e4


@dataclass(frozen=True)
class Rotation:
    """Rotary encoding of positions. Both fields broadcast against half of a head."""

    cos: Tensor
    sin: Tensor

    def apply(self, heads: Tensor) -> Tensor:
        cos, sin = self.cos.to(heads.dtype), self.sin.to(heads.dtype)
        real, imaginary = heads.chunk(2, dim=-1)
        return torch.cat([real * cos - imaginary * sin, real * sin + imaginary * cos], dim=-1)


def padding_bias(valid: Tensor, dtype: torch.dtype) -> Tensor:
    """What to add to logits so that padding gets no weight."""
    return torch.zeros_like(valid, dtype=dtype).masked_fill_(~valid, MASKED)


def attend(query: Tensor, key: Tensor, value: Tensor, valid: Tensor | None = None) -> Tensor:
    """query [B, H, M, D]; key, value [B, H, N, D]; valid [B, N] -> [B, H, M, D]."""
    bias = None if valid is None else padding_bias(valid, query.dtype)[:, None, None]
    if query.is_cpu and query.dtype == torch.bfloat16 and not query.requires_grad:
        return _attend_in_blocks(query, key, value, bias)
    return F.scaled_dot_product_attention(query, key, value, bias)


def _attend_in_blocks(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None) -> Tensor:
    """Plain products on cache-sized blocks: twice as fast as torch's fused kernel in CPU bf16."""
    rows = max(256, block_elements(query.device) // key.shape[2])
    query = query * query.shape[-1] ** -0.5
    output = query.new_empty(query.shape)
    for item in range(len(query)):
        keys, values = key[item].mT.contiguous(), value[item].contiguous()
        for start in range(0, query.shape[2], rows):
            logits = query[item, :, start : start + rows] @ keys
            if bias is not None:
                logits += bias[item]
            output[item, :, start : start + rows] = logits.softmax(-1) @ values
    return output


def split_heads(tokens: Tensor, heads: int) -> Tensor:
    """[B, N, H * D] -> [B, H, N, D]."""
    return tokens.unflatten(-1, (heads, -1)).transpose(1, 2)


def join_heads(tokens: Tensor) -> Tensor:
    """[B, H, N, D] -> [B, N, H * D]."""
    return tokens.transpose(1, 2).flatten(2)
