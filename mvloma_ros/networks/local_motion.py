"""Where each neighbour keypoint should lie in the centre, by the confident matches around it.

Positions here are in keypoint spacings, so that nothing depends on the image's size.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from mvloma_ros.networks.runtime import blocks

_TOLERANCES = (1.2, 0.6, 0.4)
# Draws the fit towards a plain shift where the seeds do not span an area.
_RIDGE = 0.1


@dataclass(frozen=True)
class LocalMotion:
    predicted: Tensor
    """[B, E, K, 2] positions in the centre."""
    evidence: Tensor
    """[B, E, K, 4], each about -2..2: how much weight is near, how far it scatters, how far the
    fit extrapolates, and how much of the whole edge agrees with itself."""
    coherent: Tensor
    """[B, E, 1]: the summed confidence of the seeds that move as those around them do."""


def take(values: Tensor, index: Tensor) -> Tensor:
    """values [B, E or 1, K, C] at index [B, E, N] -> [B, E, N, C]."""
    stars, edges, count = values.shape[:3]
    starts = count * torch.arange(stars * edges, device=index.device).view(stars, edges, 1)
    rows = values.flatten(0, 2).index_select(0, (starts + index).flatten())
    return rows.unflatten(0, index.shape)


def local_motion(sources: Tensor, targets: Tensor, confidence: Tensor, seeds: int) -> LocalMotion:
    """Matches `sources` -> `targets`, [B, E, K, 2] each, of which the `seeds` best are used.

    Each keypoint gets a robust affine fit of the seeds near it. Its own match is left out.
    """
    stars, edges, count = confidence.shape
    parts = [
        _local_motion(sources[:, block], targets[:, block], confidence[:, block], seeds)
        for block in blocks(edges, stars * count * seeds // 2, sources.device)
    ]
    fields = zip(*(vars(part).values() for part in parts), strict=True)
    return LocalMotion(*(torch.cat(field, dim=1) for field in fields))


def _local_motion(sources: Tensor, targets: Tensor, confidence: Tensor, seeds: int) -> LocalMotion:
    weights, index = confidence.topk(seeds)
    # Shifts are small beside positions, so far less of their variance is lost to rounding.
    source, shift = take(sources, index), take(targets - sources, index)
    nearness = _nearness(sources, source).scatter_(-2, index[..., None, :], 0.0)
    terms = torch.cat([torch.ones_like(source[..., :1]), source, shift], dim=-1)
    products = (terms[..., None] * terms[..., None, :]).flatten(-2).mT
    among_seeds, trust = take(nearness, index), weights
    for tolerance in _TOLERANCES:
        predicted = _fit((products * trust[..., None, :]) @ among_seeds.mT, source)[0]
        trust = weights / (1 + (predicted - shift).square().sum(-1) / tolerance**2).square()
    predicted, mass, scatter, leverage = _fit(
        (products * trust[..., None, :]) @ nearness.mT, sources
    )
    coherent = trust.sum(-1, keepdim=True)
    agreement = coherent / (weights.sum(-1, keepdim=True) + 1e-6)
    evidence = (
        mass.log() / 4 + 1,
        (scatter + 1e-3).log() / 3 + 0.5,
        leverage.log1p(),
        2 * agreement.expand_as(mass),
    )
    return LocalMotion(sources + predicted, torch.stack(evidence, dim=-1), coherent)


def _nearness(a: Tensor, b: Tensor) -> Tensor:
    """[..., M, 2] and [..., N, 2] -> [..., M, N]: (1 + squared distance) to the power of -3."""
    rows = torch.cat([a, 1 + a.square().sum(-1, True), torch.ones_like(a[..., :1])], dim=-1)
    columns = torch.cat([-2 * b, torch.ones_like(b[..., :1]), b.square().sum(-1, True)], dim=-1)
    return (rows @ columns.mT).reciprocal_().pow_(3)


def _fit(moments: Tensor, at: Tensor) -> tuple[Tensor, ...]:
    """Weighted sums [..., 25, N] of the products of (1, x, y, u, v), and points (x, y) [..., N, 2]
    -> the fitted (u, v) there, the weight, the residual variance and the leverage."""
    mass = moments[..., 0, :] + 1e-12
    moments = (moments / mass[..., None, :]).unflatten(-2, (5, 5))
    mean = moments[..., 0, 1:, :]
    spread = moments[..., 1:, 1:, :] - mean[..., None, :] * mean[..., None, :, :]
    xx, xy, yy = spread[..., 0, 0, :] + _RIDGE, spread[..., 0, 1, :], spread[..., 1, 1, :] + _RIDGE
    inverse = (
        torch.stack([yy, -xy, -xy, xx], -2) / (xx * yy - xy * xy).clamp(min=1e-4)[..., None, :]
    )
    inverse = inverse.unflatten(-2, (2, 2))
    cross = spread[..., :2, 2:, :]
    slope = (inverse[..., None, :] * cross[..., None, :, :, :]).sum(-3)
    step = at.mT - mean[..., :2, :]
    predicted = mean[..., 2:, :] + (step[..., None, :] * slope).sum(-3)
    total = spread[..., 2, 2, :] + spread[..., 3, 3, :]
    leverage = (step[..., None, :] * inverse * step[..., None, :, :]).sum((-3, -2))
    scatter = total - (slope * cross).sum((-3, -2))
    return predicted.mT, mass, scatter.clamp(min=0), leverage.clamp(min=0)
