import math

import pytest
import torch

from mvloma_ros.networks.assignment import log_dual_softmax, mutual_maxima


def test_dual_softmax_of_a_worked_case():
    # exp(S) = [[3, 1], [1, 1]]: rows give 3/4, 1/4 and 1/2, 1/2, and so do the columns.
    p = log_dual_softmax(torch.tensor([[math.log(3), 0], [0, 0]])).exp()
    torch.testing.assert_close(p, torch.tensor([[9 / 16, 1 / 8], [1 / 8, 1 / 4]]))


def test_only_mutual_maxima_have_confidence():
    p = torch.tensor([[0.6, 0.1], [0.3, 0.2], [0.0, 0.5]])
    best = mutual_maxima(p.log()).weighted(torch.tensor([50.0, 50.0, 0.0]))
    assert best.center_index.tolist() == [0, 0, 1]
    torch.testing.assert_close(best.confidence, torch.tensor([0.6, 0, 0.25]))


def test_a_tie_gives_one_match():
    best = mutual_maxima(torch.tensor([[0.4, 0.1], [0.4, 0.1]]).log())
    torch.testing.assert_close(best.confidence, torch.tensor([0.4, 0]))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_maxima_agree_with_torch_even_at_certainty(dtype):
    torch.manual_seed(0)
    log_p = log_dual_softmax((30 * torch.randn(3, 40, 50)).to(dtype))
    assert (log_p == 0).any()
    best = mutual_maxima(log_p)
    assert torch.equal(best.center_index, log_p.argmax(-1))
    mutual = log_p.argmax(-2).gather(-1, best.center_index) == torch.arange(40)
    assert torch.equal(best.confidence > 0, mutual)
