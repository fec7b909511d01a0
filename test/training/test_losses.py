from math import log
from types import SimpleNamespace

import pytest
import torch

from mvloma_ros.networks.assignment import Assignment
from mvloma_ros.training import losses
from mvloma_ros.training.objective import Objective, StepResult

# One star of two edges, each with two keypoints a side: P[edge][neighbour][centre].
LOG_P = torch.tensor([[[[0.5, 0.1], [0.2, 0.25]], [[0.1, 0.8], [0.4, 0.3]]]]).log()
INDEX = torch.tensor([[[0, 1], [1, 0]]])


def flags(*edges):
    return torch.tensor([edges], dtype=torch.bool)


def test_glue_loss():
    loss = losses.glue_loss(LOG_P, INDEX, flags([1, 1], [1, 0]))
    assert loss == pytest.approx(-(log(0.5) + log(0.25) + log(0.8)) / 3)
    assert losses.glue_loss(LOG_P, INDEX, flags([0, 0], [0, 0])) == 0


def test_glue_loss_weighs_well_matched_edges_equally():
    log_p = torch.stack([torch.full((100, 1), -1.0), torch.full((100, 1), -3.0)])[None]
    positive = torch.stack([torch.arange(100) < 100, torch.arange(100) < 40])[None]
    assert losses.glue_loss(log_p, torch.zeros(1, 2, 100).long(), positive) == pytest.approx(2)


def test_matchability_loss_leaves_out_the_undecided():
    logits = torch.tensor([[[0.8, 0.3, 0.99]]]).logit()
    loss = losses.matchability_loss(logits, flags([1, 0, 0]), flags([0, 1, 0]))
    assert loss == pytest.approx(-(log(0.8) + log(0.7)) / 2)


def test_negative_loss_averages_over_all_edges():
    loss = losses.negative_loss(LOG_P, INDEX, flags([1, 1], [0, 0]))
    assert loss == pytest.approx((-(log(0.5) + log(0.75)) / 2 + 0) / 2)
    assert losses.negative_loss(LOG_P, INDEX, flags([0, 0], [0, 0])) == 0


def test_negatives_are_accepted_and_over_3_px_off_the_line():
    # Every line is y = 10. In turn: off the line; near it; not accepted; nearly the true match.
    keypoints = torch.tensor([[[[0, 13.5], [0, 12.5], [0, 40], [0, 14]]]])
    distances = torch.full((1, 1, 4, 4), 50.0)
    distances[..., 3, 3] = 4
    lines = torch.tensor([0.0, 1, -10]).expand(1, 1, 4, 3)
    labels = SimpleNamespace(epipolar_lines=lines, distances=distances)
    best = Assignment(torch.arange(4)[None, None], torch.tensor([[[0.9, 0.9, 0.05, 0.9]]]))
    assert losses.mine_negatives(best, keypoints, labels).tolist() == [
        [[True, False, False, False]]
    ]


def test_subpixel_loss():
    error, sigma = torch.tensor([[[1.0, 9.0]]]), torch.tensor([[[0.5, 1.0]]])
    loss = losses.subpixel_loss(error, sigma.log(), flags([1, 0]))
    assert loss == pytest.approx(3**0.5 * 2 + 2 * log(0.5))


def test_repeatability_loss():
    # Pixel (9.5, 8.5) is halfway between cells (4, 4) and (5, 4); of the 25 around, one is raised.
    scores = torch.zeros(1, 10, 10)
    scores[0, 4, 4] = log(26)
    loss = losses.repeatability_loss(scores, torch.tensor([[[9.5, 8.5]]]), torch.ones(1, 1))
    assert loss == pytest.approx(-(log(26 / 50) + log(1 / 50)) / 2)


def test_ranking_loss():
    reward = losses.precision_reward(torch.tensor([[[1.0, 0, 0]]]), flags([1, 0, 1]))
    assert reward.tolist() == [[[0.5, 0, 1]]]
    loss = losses.ranking_loss(torch.tensor([[[0.2, 0.4, 0.9]]]).logit(), reward, flags([1, 1, 0]))
    assert loss == pytest.approx(-((log(0.2) + log(0.8)) / 2 + log(0.6)) / 2)


def test_total():
    result = StepResult(*torch.tensor([1.0, 2, 4, 8, 16, 32, 0, 0, 0]))
    assert Objective(None, 16, torch.float32).total(result) == 1 + 2 + 4 + (8 + 16) / 2 + 32
