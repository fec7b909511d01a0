"""One forward pass of training: from a batch of stars to its losses."""

from dataclasses import dataclass
from itertools import chain, repeat

import torch
from torch import Tensor

from mvloma_ros.networks.assignment import Assignment, mutual_maxima
from mvloma_ros.networks.backbones.frozen import FrozenBackbone
from mvloma_ros.networks.detector import cells_of, gather_windows
from mvloma_ros.networks.local_motion import take
from mvloma_ros.networks.network import Network
from mvloma_ros.networks.runtime import Runtime
from mvloma_ros.training import losses
from mvloma_ros.training.labels import UNMATCHED_RADIUS, Labels, label_star
from mvloma_ros.training.stars import StarBatch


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
class _Stages:
    """What each layer, and then the guided assignment, makes of a batch."""

    log_ps: list[Tensor]
    logits: list[Tensor]
    best: Assignment
    """Of the last."""


@dataclass(frozen=True)
class Objective:
    backbone: FrozenBackbone | None
    keypoints: int
    runtime: Runtime
    visibility_filter: bool = True
    negative_weight: float = 1.0

    def total(self, result: StepResult) -> Tensor:
        matcher = result.glue + result.matchability + self.negative_weight * result.negative
        return matcher + 0.5 * (result.descriptor + result.subpixel) + result.detector

    def __call__(self, network: Network, batch: StarBatch) -> StepResult:
        star, nothing = batch.images.shape[:2], batch.images.new_zeros(())
        with self.runtime.autocast():
            found = network.extractor.detect(
                batch.images.flatten(0, 1), self.backbone, self.keypoints
            )
            fused = None
            if self.backbone and found.encoded is not None:
                fused = self.backbone.fuse(found.encoded.unflatten(0, star)).flatten(0, 1)
            descriptors = network.extractor.describe(found, fused).unflatten(0, star)
        keypoints, cells = found.keypoints.unflatten(0, star), cells_of(found.keypoints)
        # A mask would rule out the fastest attention.
        valid = None if found.valid is None or found.valid.all() else found.valid.unflatten(0, star)
        labels = label_star(batch, keypoints, self.visibility_filter, valid)
        index, positive = labels.center_index, labels.positive

        with self.runtime.autocast():
            stages = _match(network, descriptors, found.positions.unflatten(0, star), valid)
            raw, offsets, log_sigma = None, nothing, None
            if network.architecture.shared_assignment:
                raw = network.assignment(descriptors, valid).log_p().float()
            if network.subpixel is not None:
                patches = network.subpixel.patches(found.maps[0], cells).unflatten(0, star)
                middles = take(network.subpixel.middle(patches[:, :1]).flatten(-2), index)
                offsets, log_sigma = network.subpixel(
                    middles.unflatten(-1, (9, -1)), patches[:, 1:]
                )

        best, log_ps = stages.best, stages.log_ps
        negative = losses.mine_negatives(best, keypoints[:, 1:], labels)
        accepted = best.confidence > losses.ACCEPTED
        close = losses.pick(labels.distances, best.center_index) < UNMATCHED_RADIUS
        correct = accepted & positive & (best.center_index == index)
        truth = take(labels.to_neighbor.pixels, index)
        error = ((keypoints[:, 1:] + offsets - truth).square().sum(-1) + 1e-4).sqrt()
        reward = losses.precision_reward(error.detach(), correct)
        return StepResult(
            glue=_mean([losses.glue_loss(p, index, positive) for p in log_ps]),
            matchability=_mean(
                [losses.matchability_loss(m, positive, labels.unmatched) for m in stages.logits]
            ),
            negative=_mean([losses.negative_loss(p, best.center_index, negative) for p in log_ps]),
            descriptor=nothing if raw is None else losses.glue_loss(raw, index, positive),
            subpixel=nothing
            if log_sigma is None
            else losses.subpixel_loss(error, log_sigma, positive),
            detector=nothing
            if found.scores is None
            else _detector_loss(found.scores, cells, labels, reward),
            precision=losses.masked_mean(close, accepted),
            correct=correct.sum(2).float().mean(),
            error=losses.masked_mean(error.detach(), correct),
        )


def _match(
    network: Network, descriptors: Tensor, positions: Tensor, valid: Tensor | None
) -> _Stages:
    """descriptors [B, V, K, D]."""
    mask = None if valid is None else valid.flatten(0, 1)
    tokens = network.transformer.prepare(descriptors.flatten(0, 1), positions.flatten(0, 1), mask)
    heads = chain(network.early_assignments, repeat(network.assignment))
    layers = network.transformer.layers(tokens.view_as(descriptors), positions, valid)
    keys = [head(torch.cat(groups, 1), valid) for groups, head in zip(layers, heads, strict=False)]
    log_ps = [stage.log_p().float() for stage in keys]
    logits = [stage.matchability[:, 1:] for stage in keys]
    best = mutual_maxima(log_ps[-1].detach()).weighted(logits[-1].detach())
    if network.consensus is not None:
        guided = network.consensus.guide(keys[-1], best, positions, positions.shape[2])
        log_ps.append(guided.log_p().float())
        best = mutual_maxima(log_ps[-1].detach())
        logits.append(network.consensus.logits(guided, best))
        best = best.weighted(logits[-1].detach())
    return _Stages(log_ps, logits, best)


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
