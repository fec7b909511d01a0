"""The losses. Shapes are those of `labels`; log P is [B, E, K neighbour, K centre]."""

import torch
import torch.nn.functional as F
from torch import Tensor

from mvloma_ros.networks.assignment import Assignment
from mvloma_ros.networks.detector import PEAK_RADIUS, STRIDE, gather_windows, window_offsets
from mvloma_ros.networks.local_motion import take
from mvloma_ros.training.labels import UNMATCHED_RADIUS, Labels

EPIPOLAR_LIMIT = 3.0
ACCEPTED = 0.1


def masked_mean(values: Tensor, mask: Tensor, dim: int | None = None, floor: float = 1) -> Tensor:
    """Zero where the mask is empty."""
    return (values * mask).sum(dim) / mask.sum(dim).clamp(min=floor)


def pick(values: Tensor, center_index: Tensor) -> Tensor:
    """[B, E, K, K] -> [B, E, K]: each neighbour keypoint's entry for its centre keypoint."""
    return values.gather(3, center_index[..., None])[..., 0]


def glue_loss(log_p: Tensor, center_index: Tensor, positive: Tensor) -> Tensor:
    """-log P of the true matches, averaged on each edge and then over edges that have any.

    An edge with few matches thus counts as much as an easy one, down to a handful of matches.
    """
    weight = positive / positive.sum(2, keepdim=True).clamp(min=32)
    return masked_mean(-pick(log_p, center_index), weight, floor=1e-6)


def matchability_loss(logits: Tensor, positive: Tensor, unmatched: Tensor) -> Tensor:
    """Cross-entropy of having a match, over the keypoints for which that is known."""
    entropy = F.binary_cross_entropy_with_logits(logits, positive.float(), reduction="none")
    return masked_mean(entropy, positive | unmatched)


def mine_negatives(best: Assignment, neighbor_keypoints: Tensor, labels: Labels) -> Tensor:
    """[B, E, K]: the accepted matches that lie over 3 px from the true epipolar line.

    A pair close enough to be a true match is spared: the sub-pixel head will put it on the line.
    """
    lines = take(labels.epipolar_lines, best.center_index)
    error = ((lines[..., :2] * neighbor_keypoints).sum(-1) + lines[..., 2]).abs()
    wrong = pick(labels.distances, best.center_index) > UNMATCHED_RADIUS
    return (best.confidence > ACCEPTED) & (error > EPIPOLAR_LIMIT) & wrong


def negative_loss(log_p: Tensor, center_index: Tensor, negative: Tensor) -> Tensor:
    """-mean log(1 - P) over each edge's negatives (0 without any), averaged over edges."""
    p = pick(log_p, center_index).exp().clamp(max=0.999)
    return masked_mean(-torch.log1p(-p), negative, dim=2).mean()


def subpixel_loss(error: Tensor, log_sigma: Tensor, positive: Tensor) -> Tensor:
    """Negative log-likelihood of errors [...] under a 2D Laplace law of deviation sigma an axis."""
    return masked_mean(3**0.5 * error / log_sigma.exp() + 2 * log_sigma, positive)


def repeatability_loss(scores: Tensor, pixels: Tensor, weight: Tensor) -> Tensor:
    """Asks score maps [N, h, w] to peak where another view's keypoints fall: pixels [N, K, 2]."""
    target = (pixels - (STRIDE - 1) / 2) / STRIDE
    cells = target.round().long()
    logits = gather_windows(scores[:, None], cells, PEAK_RADIUS)[..., 0]
    window = cells[:, :, None] + window_offsets(PEAK_RADIUS, scores.device)
    share = (1 - (window - target[:, :, None]).abs()).clamp(min=0).prod(-1)
    return masked_mean(-(share * logits.log_softmax(-1)).sum(-1), weight)


def ranking_loss(logits: Tensor, reward: Tensor, visible: Tensor) -> Tensor:
    """Asks a keypoint's score to foretell its reward, in 0..1, on edges where it is visible."""
    entropy = F.binary_cross_entropy_with_logits(logits, reward, reduction="none")
    return masked_mean(entropy, visible)


def precision_reward(error: Tensor, correct: Tensor) -> Tensor:
    """1 for an exact match, falling to a half at 1 px, and 0 for a wrong or missed one."""
    return torch.where(correct, 1 / (1 + error.square()), 0)
