"""A second assignment, guided by the first one's matches on this edge and on the star's others."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mvloma_ros.networks.assignment import Assignment, Keys
from mvloma_ros.networks.local_motion import local_motion, take
from mvloma_ros.networks.runtime import unmixed

_KEYPOINTS_PER_SEED = 4
_HIDDEN = 32
# Guidance makes even chance matches agree with each other, so an edge's confidences are halved at
# this much coherence before it. Between unrelated images there is rarely over 0.3.
_HALF_BELIEVED = 0.7


@dataclass(frozen=True)
class GuidedKeys(Keys):
    """Keys whose scores also hold what the first assignment says. E is a star's V - 1 edges."""

    centers: Tensor
    """[B, E, K, D]: the centre's descriptors, drawn towards their matches on the other edges."""
    bonus: tuple[Tensor, Tensor]
    """[B, E, K, 12] and [B, 1, K, 12]: their product peaks at a keypoint's predicted position."""
    targets: Tensor
    """[B, 1, K, 2]: the centre's keypoints, in keypoint spacings."""
    predicted: Tensor
    """[B, E, K, 2]: where among them each neighbour keypoint should lie."""
    evidence: Tensor
    """[B, E, K, 5]: how far to trust that."""
    first: Assignment
    belief: Tensor
    """[B, E, 1] in 0..1: that the two views overlap at all."""

    def scores(self, edges: slice) -> Tensor:
        scores = self.descriptors[:, 1:][:, edges] @ self.centers[:, edges].mT
        return scores.add_((self.bonus[0][:, edges] @ self.bonus[1].mT).relu_())


class Consensus(nn.Module):
    """Raises a pair's score if it moves as the matches around it do, and compares each neighbour
    keypoint with how the centre's keypoints looked in the other neighbours."""

    def __init__(self) -> None:
        super().__init__()
        self.track_share = nn.Parameter(torch.tensor(0.85))
        self.prior = nn.Sequential(nn.Linear(5, _HIDDEN), nn.GELU(), nn.Linear(_HIDDEN, 2))
        self.matchability = nn.Sequential(nn.Linear(8, _HIDDEN), nn.GELU(), nn.Linear(_HIDDEN, 1))

    def guide(self, keys: Keys, first: Assignment, positions: Tensor, count: int) -> GuidedKeys:
        """positions [B, V, K, 2], the long side spanning -1..1. The centre has `count` of them."""
        center, dtype = keys.descriptors[:, :1], keys.descriptors.dtype
        with torch.no_grad(), unmixed(center.device):
            positions = positions * count**0.5 / 2
            targets, seeds = positions[:, :1], max(1, count // _KEYPOINTS_PER_SEED)
            matched = take(targets, first.center_index)
            motion = local_motion(positions[:, 1:], matched, first.confidence, seeds)
            logits = keys.matchability[:, 1:, :, None].clamp(min=-20)
            evidence = torch.cat([motion.evidence, logits / 4], dim=-1).to(dtype)
            change = _towards_tracks(keys.descriptors, first)
        # The bonus is a parabola, cut off at zero.
        log_radius, height = self.prior(evidence).float().chunk(2, dim=-1)
        height, peak = 2 * F.softplus(height + 3), motion.predicted
        steepness = height * (-2 * (log_radius + 0.5).clamp(min=-1.5)).exp()
        rows = height - steepness * peak.square().sum(-1, True), 2 * steepness * peak, -steepness
        columns = torch.ones_like(targets[..., :1]), targets, targets.square().sum(-1, True)
        return GuidedKeys(
            **vars(keys),
            centers=center + self.track_share * change,
            bonus=_split_factors(torch.cat(rows, -1), torch.cat(columns, -1), dtype),
            targets=targets,
            predicted=peak,
            evidence=evidence,
            first=first,
            belief=1 - 1 / (1 + (motion.coherent / _HALF_BELIEVED) ** 3),
        )

    def assign(self, keys: GuidedKeys) -> Assignment:
        best = keys.best()
        believed = Assignment(best.center_index, best.confidence * keys.belief)
        return believed.weighted(self.logits(keys, best))

    def logits(self, keys: GuidedKeys, best: Assignment) -> Tensor:
        """[B, E, K]: the neighbours' matchability, now that each has a `best` candidate."""
        with torch.no_grad():
            miss = (take(keys.targets, best.center_index) - keys.predicted).square().sum(-1)
            chosen, own = take(keys.centers, best.center_index), keys.descriptors[:, 1:]
            lengths = _dot(chosen, chosen) * _dot(own, own)
            likeness = _dot(chosen, own) * (lengths + 1e-6).rsqrt()
            found = (miss + 1e-3).log() / 3, 4 * likeness - 2, 2 * keys.first.confidence
            evidence = torch.cat([keys.evidence, torch.stack(found, dim=-1).to(own.dtype)], dim=-1)
        return keys.matchability[:, 1:] + 4 * self.matchability(evidence)[..., 0]


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(-1).float()


def _towards_tracks(descriptors: Tensor, first: Assignment) -> Tensor:
    """[B, E, K, D]: from each centre descriptor to the mean of it and its matches on the other
    edges, weighted by their confidence."""
    index, confidence = first.center_index, first.confidence
    rows = torch.arange(index.shape[-1], device=index.device) * (confidence > 0)
    # Matches are one to one, so each sum has one term.
    partner = torch.zeros_like(index).scatter_add_(-1, index, rows)
    weight = torch.zeros_like(confidence).scatter_add_(-1, index, confidence)[..., None]
    pulls = take(descriptors[:, 1:], partner).sub_(descriptors[:, :1]).mul_(weight.to(descriptors))
    share = -1 / (1 + weight.sum(1, keepdim=True) - weight)
    return pulls.sub_(pulls.sum(1, keepdim=True)).mul_(share.to(descriptors))


def _split_factors(a: Tensor, b: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Factors in `dtype` whose product is `a @ b.mT`. One bf16 number cannot hold a position."""
    a_high, b_high = a.to(dtype), b.to(dtype)
    a_low, b_low = (a - a_high).to(dtype), (b - b_high).to(dtype)
    return torch.cat([a_high, a_low, a_high], -1), torch.cat([b_high, b_high, b_low], -1)
