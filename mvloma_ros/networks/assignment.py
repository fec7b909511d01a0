"""From tokens to matches: a dual softmax on each edge, then mutual maxima."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mvloma_ros.networks.attention import padding_bias
from mvloma_ros.networks.runtime import blocks


@dataclass(frozen=True)
class Assignment:
    """Each neighbour keypoint's best centre keypoint. Both fields are [B, E, K]."""

    center_index: Tensor
    confidence: Tensor
    """Zero where the pair are not each other's best."""

    def weighted(self, matchability: Tensor) -> "Assignment":
        """By the neighbour keypoints' logits alone: the centre's are shared by all edges, so
        they cannot say on which of them a point is visible."""
        return Assignment(self.center_index, self.confidence * matchability.sigmoid())

    @classmethod
    def of_edges(cls, parts: Sequence["Assignment"]) -> "Assignment":
        return cls(
            torch.cat([part.center_index for part in parts], dim=1),
            torch.cat([part.confidence for part in parts], dim=1),
        )


@dataclass(frozen=True)
class Keys:
    """What the keypoints of B stars of V views are matched by."""

    descriptors: Tensor
    """[B, V, K, D], at unit temperature."""
    matchability: Tensor
    """[B, V, K] logits; very negative for padding."""
    valid: Tensor | None
    """[B, V, K]; None without padding."""

    def scores(self, edges: slice) -> Tensor:
        """[B, E, K neighbour, K centre]."""
        return self.descriptors[:, 1:][:, edges] @ self.descriptors[:, :1].mT

    def log_p(self, edges: slice = slice(None)) -> Tensor:
        scores = self.scores(edges)
        if self.valid is not None:
            scores += padding_bias(self.valid[:, :1, None], scores.dtype)
            scores += padding_bias(self.valid[:, 1:, :, None][:, edges], scores.dtype)
        return log_dual_softmax(scores)

    def best(self) -> Assignment:
        """Mutual maxima. Only a few K x K matrices exist at a time."""
        stars, views, count = self.matchability.shape
        edges = blocks(views - 1, stars * count**2, self.descriptors.device)
        return Assignment.of_edges([mutual_maxima(self.log_p(block)) for block in edges])

    def assign(self) -> Assignment:
        return self.best().weighted(self.matchability[:, 1:])


class LightGlueKeys(Keys):
    """Both sides' matchability counts, and counts before the maxima are taken."""

    def log_p(self, edges: slice = slice(None)) -> Tensor:
        certain = F.logsigmoid(self.matchability)
        return (
            super().log_p(edges).add_(certain[:, :1, None]).add_(certain[:, 1:, :, None][:, edges])
        )


class AssignmentHead(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, width)
        self.matchability = nn.Linear(width, 1)
        nn.init.eye_(self.project.weight)

    def forward(self, tokens: Tensor, valid: Tensor | None = None) -> Keys:
        """tokens [B, V, K, D], valid [B, V, K]."""
        logits = self.matchability(tokens)[..., 0].float()
        if valid is not None:
            logits = logits + padding_bias(valid, logits.dtype)
        return Keys(self.project(tokens) * tokens.shape[-1] ** -0.25, logits, valid)


def log_dual_softmax(scores: Tensor) -> Tensor:
    rows, columns = scores.log_softmax(-1), scores.log_softmax(-2)
    return rows + columns if scores.requires_grad else rows.add_(columns)


def mutual_maxima(log_p: Tensor) -> Assignment:
    """log P [..., N, M]."""
    center_index, column_best = _maxima(log_p)
    best = log_p.gather(-1, center_index[..., None])[..., 0]
    mutual = best >= column_best.gather(-1, center_index)
    # Rounding can tie two rows for one column. The first wins, so that matches stay one to one.
    count = best.shape[-1]
    rows = torch.arange(count, device=best.device).expand_as(center_index)
    first = torch.full_like(column_best, count, dtype=torch.long)
    first.scatter_reduce_(-1, center_index, rows.where(mutual, count), "amin")
    mutual = first.gather(-1, center_index) == rows
    return Assignment(center_index, best.float().exp() * mutual)


def _maxima(log_p: Tensor) -> tuple[Tensor, Tensor]:
    """Where each row's maximum is, and what each column's is."""
    if not log_p.is_cpu:
        return log_p.argmax(-1), log_p.amax(-2)
    # Floats up to zero fall as their bits rise, and NumPy searches integers six times as fast.
    size = log_p.element_size()
    bits = log_p.view(getattr(torch, f"uint{8 * size}")).numpy()
    return torch.from_numpy(bits.argmin(-1)), torch.from_numpy(bits.min(-2)).view(log_p.dtype)
