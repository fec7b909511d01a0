"""One forward pass of training: from a batch of stars to its losses."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mvloma_ros.models.assignment import mutual_maxima
from mvloma_ros.models.backbone import Dinov2
from mvloma_ros.models.detector import cell_centers, gather_windows, top_peaks
from mvloma_ros.models.local_motion import take
from mvloma_ros.models.network import Network
from mvloma_ros.training import losses
from mvloma_ros.training.labels import UNMATCHED_RADIUS, Labels, label_star
from mvloma_ros.training.stars import StarBatch

_RANK_JITTER = 0.3


@dataclass(frozen=True)
class StepResult:
    """Scalars: the losses, then figures that show how well the batch was matched."""

    glue: Tensor
    matchability: Tensor
    negative: Tensor
    descriptor: Tensor
    subpixel: Tensor
    detector: Tensor
    precision: Tensor
    """The share of accepted matches that are right."""
    correct: Tensor
    """Right matches an edge."""
    error: Tensor
    """Their mean error in pixels."""


@dataclass(frozen=True)
class Objective:
    backbone: Dinov2 | None
    keypoints: int
    dtype: torch.dtype
    visibility_filter: bool = True
    negative_weight: float = 1.0

    def total(self, result: StepResult) -> Tensor:
        matcher = result.glue + result.matchability + self.negative_weight * result.negative
        return matcher + 0.5 * (result.descriptor + result.subpixel) + result.detector

    def __call__(self, network: Network, batch: StarBatch) -> StepResult:
        star = batch.images.shape[:2]
        images = batch.images.flatten(0, 1)[:, None]
        mixed = torch.autocast(images.device.type, torch.bfloat16, self.dtype == torch.bfloat16)
        with mixed:
            maps = network.pyramid(images, self.backbone(images) if self.backbone else None)
            scores = network.keypoint_scores(maps)
            cells = top_peaks(scores.detach(), self.keypoints, _RANK_JITTER)[0]
            described = network.describe(maps, cells)
        keypoints = cell_centers(cells).unflatten(0, star)
        labels = label_star(batch, keypoints, self.visibility_filter)

        with mixed:
            tokens, positions = (
                t.unflatten(0, star) for t in (described.tokens, described.positions)
            )
            stages = [described.descriptors.unflatten(0, star)]
            stages += (torch.cat(g, 1) for g in network.transformer.layers(tokens, positions, None))
            keys = [network.assignment(stage) for stage in stages]
            raw, *log_ps = (stage.log_p().float() for stage in keys)
            logits = [stage.matchability[:, 1:] for stage in keys[1:]]
            best = mutual_maxima(log_ps[-1].detach()).weighted(logits[-1].detach())
            if network.consensus is not None:
                guided = network.consensus.guide(keys[-1], best, positions, cells.shape[1])
                log_ps.append(guided.log_p().float())
                best = mutual_maxima(log_ps[-1].detach())
                logits.append(network.consensus.logits(guided, best))
                best = best.weighted(logits[-1].detach())
            patches = described.patches.unflatten(0, star)
            middles = network.subpixel.middle(patches[:, :1])
            middles = take(middles.flatten(-2), labels.center_index).unflatten(-1, (9, -1))
            offsets, log_sigma = network.subpixel(middles, patches[:, 1:])

        negative = losses.mine_negatives(best, keypoints[:, 1:], labels)
        accepted = best.confidence > losses.ACCEPTED
        close = losses.pick(labels.distances, best.center_index) < UNMATCHED_RADIUS
        correct = accepted & labels.positive & (best.center_index == labels.center_index)
        truth = take(labels.to_neighbor.pixels, labels.center_index)
        error = ((keypoints[:, 1:] + offsets - truth).square().sum(-1) + 1e-4).sqrt()
        reward = losses.precision_reward(error.detach(), correct)
        return StepResult(
            glue=_mean([losses.glue_loss(p, labels.center_index, labels.positive) for p in log_ps]),
            matchability=_mean(
                [losses.matchability_loss(m, labels.positive, labels.unmatched) for m in logits]
            ),
            negative=_mean([losses.negative_loss(p, best.center_index, negative) for p in log_ps]),
            descriptor=losses.glue_loss(raw, labels.center_index, labels.positive),
            subpixel=losses.subpixel_loss(error, log_sigma, labels.positive),
            detector=_detector_loss(scores, cells, labels, reward),
            precision=losses.masked_mean(close, accepted),
            correct=correct.sum(2).float().mean(),
            error=losses.masked_mean(error.detach(), correct),
        )


def _mean(values: list[Tensor]) -> Tensor:
    return torch.stack(values).mean()


def _detector_loss(scores: Tensor, cells: Tensor, labels: Labels, reward: Tensor) -> Tensor:
    """Peaks should recur in other views, and rank by how well they match; both ways."""
    star = len(reward), reward.shape[1] + 1
    logits = gather_windows(scores[:, None], cells, 0)[..., 0, 0].unflatten(0, star)
    scores = scores.unflatten(0, star)
    sides = (
        (logits[:, :1], labels.onto_center(reward), labels.to_neighbor, scores[:, 1:]),
        (logits[:, 1:], reward, labels.to_center, scores[:, :1]),
    )
    terms = []
    for own_logits, own_reward, warp, other_scores in sides:
        maps = other_scores.flatten(0, 1)
        pixels, visible = warp.pixels.reshape(len(maps), -1, 2), warp.visible.reshape(len(maps), -1)
        terms.append(
            0.5 * losses.repeatability_loss(maps, pixels, visible)
            + losses.ranking_loss(own_logits.expand_as(reward), own_reward, warp.visible)
        )
    return _mean(terms)
