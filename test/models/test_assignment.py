import math

import torch

from mvloma_ros.models.assignment import log_dual_softmax, mutual_maxima

CERTAIN = torch.tensor(50.0)


def test_dual_softmax_of_a_worked_case():
    # exp(S) = [[3, 1], [1, 1]]: rows give 3/4, 1/4 and 1/2, 1/2, and so do the columns.
    neighbors = torch.tensor([[math.log(3), 0], [0, 0]])
    p = log_dual_softmax(torch.eye(2), neighbors).exp()
    torch.testing.assert_close(p, torch.tensor([[9 / 16, 1 / 8], [1 / 8, 1 / 4]]))


def test_only_mutual_maxima_have_confidence():
    p = torch.tensor([[0.6, 0.1], [0.3, 0.2], [0.0, 0.5]])
    best = mutual_maxima(p.log(), torch.tensor([50.0, 50.0, 0.0]))
    assert best.center_index.tolist() == [0, 0, 1]
    torch.testing.assert_close(best.confidence, torch.tensor([0.6, 0, 0.25]))


def test_a_tie_gives_one_match():
    best = mutual_maxima(torch.tensor([[0.4, 0.1], [0.4, 0.1]]).log(), CERTAIN)
    torch.testing.assert_close(best.confidence, torch.tensor([0.4, 0]))
