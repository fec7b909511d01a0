"""A second assignment, guided by the first one's matches on this edge and on the star's others."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mvloma_ros.models.assignment import Assignment, Keys, mutual_maxima
from mvloma_ros.models.local_motion import LocalMotion, local_motion, take

_KEYPOINTS_PER_SEED = 4
_HIDDEN = 32


@dataclass(frozen=True)
class Guides:
    """What the first assignment says of a star."""

    keys: Keys
    first: Assignment
    positions: Tensor
    """[B, V, K, 2], in keypoint spacings."""
    seeds: int
    tracks: Tensor
    """[B, 1, K, D + 1]: the sum of `_sightings` over all edges."""

    @classmethod
    @torch.no_grad()
    def of(cls, keys: Keys, first: Assignment, positions: Tensor, count: int) -> "Guides":
        """positions [B, V, K, 2], the long side spanning -1..1. The centre has `count` of them."""
        tracks = _sightings(keys, first, slice(1, None), pooled=True)
        seeds = max(1, count // _KEYPOINTS_PER_SEED)
        return cls(keys, first, positions * count**0.5 / 2, seeds, tracks)


@dataclass(frozen=True)
class Rematch:
    """The second assignment of a block of E edges."""

    log_p: Tensor
    """[B, E, K, K]."""
    matchability: Tensor
    """[B, E, K] logits."""
    best: Assignment


class Consensus(nn.Module):
    """Raises a pair's score if it moves as the matches around it do, and compares each neighbour
    keypoint with how the centre's keypoints looked in the other neighbours."""

    def __init__(self) -> None:
        super().__init__()
        self.track_share = nn.Parameter(torch.tensor(0.85))
        self.prior = nn.Sequential(nn.Linear(5, _HIDDEN), nn.GELU(), nn.Linear(_HIDDEN, 2))
        self.matchability = nn.Sequential(nn.Linear(8, _HIDDEN), nn.GELU(), nn.Linear(_HIDDEN, 1))

    def forward(self, guides: Guides, views: slice = slice(1, None)) -> Rematch:
        keys, edges = guides.keys, _edges(views)
        center, neighbors = keys.descriptors[:, :1], keys.descriptors[:, views]
        sources, logits = guides.positions[:, views], keys.matchability[:, views]
        targets = guides.positions[:, :1].expand_as(sources)
        confidence = guides.first.confidence[:, edges]
        with torch.no_grad(), torch.autocast(center.device.type, enabled=False):
            matched = take(targets, guides.first.center_index[:, edges])
            motion = local_motion(sources, matched, confidence, guides.seeds)
            others = guides.tracks - _sightings(keys, guides.first, views, pooled=False)
            share = (1 / (1 + others[..., -1:])).to(center.dtype)
            mean = torch.addcmul(share * center, share, others[..., :-1].to(center.dtype))
            change = mean - center
        evidence = torch.cat([motion.evidence, logits.detach().clamp(min=-20)[..., None] / 4], -1)
        center = center + self.track_share * change
        scores = neighbors @ center.mT + self._bonus(motion, evidence, targets, center.dtype)
        log_p = keys.log_p(views, scores)
        best = mutual_maxima(log_p.detach())
        with torch.no_grad():
            miss = (take(targets, best.center_index) - motion.predicted).square().sum(-1)
            chosen = take(center, best.center_index)
            likeness = (chosen * neighbors).sum(-1) / _length(chosen) / _length(neighbors)
            found = (miss + 1e-3).log() / 3, 4 * likeness.float() - 2, 2 * confidence
            evidence = torch.cat([evidence, torch.stack(found, dim=-1)], dim=-1)
        logits = logits + 4 * self.matchability(evidence.to(center.dtype))[..., 0]
        return Rematch(log_p, logits, best.weighted(logits.detach()))

    def assign(self, guides: Guides) -> Assignment:
        return Assignment.join([self(guides, views).best for views in guides.keys.blocks()])

    def _bonus(
        self, motion: LocalMotion, evidence: Tensor, targets: Tensor, dtype: torch.dtype
    ) -> Tensor:
        """[B, E, K, K]: a parabola that peaks at the predicted position, and ends at zero."""
        log_radius, height = self.prior(evidence.to(dtype)).float().chunk(2, dim=-1)
        height = 2 * F.softplus(height + 3)
        steepness, peak = height * (-2 * (log_radius + 0.5).clamp(min=-1.5)).exp(), motion.predicted
        rows = height - steepness * peak.square().sum(-1, True), 2 * steepness * peak, -steepness
        columns = torch.ones_like(height), targets, targets.square().sum(-1, True)
        return _fine_product(torch.cat(rows, -1), torch.cat(columns, -1), dtype).relu_()


def _edges(views: slice) -> slice:
    return slice(views.start - 1, views.stop and views.stop - 1)


def _length(vectors: Tensor) -> Tensor:
    return (vectors.square().sum(-1) + 1e-6).sqrt()


def _sightings(keys: Keys, first: Assignment, views: slice, pooled: bool) -> Tensor:
    """For each centre keypoint, its match's (descriptor, 1) times their confidence.

    [B, E, K, D + 1], or if `pooled`, summed over the edges.
    """
    index, confidence = first.center_index[:, _edges(views)], first.confidence[:, _edges(views)]
    stars, edges, count = index.shape
    shape = stars, 1 if pooled else edges, count
    starts = torch.arange(stars * shape[1], device=index.device).view(stars, -1, 1) * count
    seen = F.pad(keys.descriptors[:, views].float(), (0, 1), value=1.0).mul_(confidence[..., None])
    sums = seen.new_zeros(*shape, seen.shape[-1])
    sums.flatten(0, 2).index_add_(0, (starts + index).flatten(), seen.flatten(0, 2))
    return sums


def _fine_product(a: Tensor, b: Tensor, dtype: torch.dtype) -> Tensor:
    """`a @ b.mT` in `dtype`. Each factor is split in two, as bf16 alone cannot hold a position."""
    a_high, b_high = a.to(dtype), b.to(dtype)
    a_low, b_low = (a - a_high).to(dtype), (b - b_high).to(dtype)
    return torch.cat([a_high, a_low, a_high], -1) @ torch.cat([b_high, b_high, b_low], -1).mT
