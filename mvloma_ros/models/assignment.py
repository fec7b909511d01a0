"""From tokens to matches: a dual softmax on each edge, then mutual maxima."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from mvloma_ros.models.attention import padding_bias
from mvloma_ros.models.runtime import block_elements


@dataclass(frozen=True)
class Assignment:
    """Each neighbour keypoint's best centre keypoint. Both fields are [..., K]."""

    center_index: Tensor
    confidence: Tensor
    """Zero where the pair are not each other's best."""


class AssignmentHead(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, width)
        self.matchability = nn.Linear(width, 1)
        nn.init.eye_(self.project.weight)

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """tokens [..., D] -> descriptors [..., D] at unit temperature, and matchability logits."""
        descriptors = self.project(tokens) * tokens.shape[-1] ** -0.25
        return descriptors, self.matchability(tokens)[..., 0].float()

    def assign(self, tokens: Tensor, valid: Tensor | None = None) -> Assignment:
        """A star's tokens [V, K, D] -> [V - 1, K]. Only a few K x K matrices exist at a time."""
        descriptors, matchability = self(tokens)
        step = max(1, block_elements(tokens.device) // tokens.shape[1] ** 2)
        parts = []
        for start in range(1, len(tokens), step):
            edges = slice(start, start + step)
            masks = None if valid is None else (valid[0], valid[edges])
            log_p = log_dual_softmax(descriptors[0], descriptors[edges], masks)
            parts.append(mutual_maxima(log_p, matchability[edges]))
        confidence = torch.cat([part.confidence for part in parts])
        return Assignment(
            torch.cat([part.center_index for part in parts]),
            confidence if valid is None else confidence * valid[1:],
        )


def log_dual_softmax(
    center: Tensor, neighbors: Tensor, valid: tuple[Tensor, Tensor] | None = None
) -> Tensor:
    """center [..., M, D], neighbors [..., N, D], a mask of each -> log P [..., N, M]."""
    scores = neighbors @ center.mT
    if valid is not None:
        scores = scores + padding_bias(valid[0], scores.dtype)[..., None, :]
        scores += padding_bias(valid[1], scores.dtype)[..., :, None]
    return scores.log_softmax(-1) + scores.log_softmax(-2)


def mutual_maxima(log_p: Tensor, matchability: Tensor) -> Assignment:
    """log P [..., N, M] and the neighbour's matchability logits [..., N].

    Only the neighbour's matchability counts: the centre's is shared by all edges, so it cannot
    say on which of them a point is visible.
    """
    best, center_index = log_p.max(-1)
    column_best = log_p.amax(-2)
    mutual = best >= column_best.gather(-1, center_index)
    # Rounding can tie two rows for one column. The first wins, so that matches stay one to one.
    count = best.shape[-1]
    rows = torch.arange(count, device=best.device).expand_as(center_index)
    first = torch.full_like(column_best, count, dtype=torch.long)
    first.scatter_reduce_(-1, center_index, rows.where(mutual, count), "amin")
    mutual = first.gather(-1, center_index) == rows
    return Assignment(center_index, best.float().exp() * matchability.sigmoid() * mutual)
