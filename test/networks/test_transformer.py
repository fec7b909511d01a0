import copy

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from mvloma_ros.core.architecture import Architecture
from mvloma_ros.networks.attention import attend
from mvloma_ros.networks.network import fold_for_inference
from mvloma_ros.networks.transformer import StarTransformer


def random_transformer(layers):
    """With large weights, so that every path has a visible effect."""
    torch.manual_seed(0)
    transformer = StarTransformer(Architecture(width=32, layers=layers, heads=2, head_width=8))
    for parameter in transformer.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return transformer.double().requires_grad_(False)


@pytest.fixture
def star():
    torch.manual_seed(1)
    return torch.randn(1, 4, 20, 32).double(), torch.rand(1, 4, 20, 2) * 2 - 1


def test_neighbour_order_changes_nothing(star):
    transformer, (tokens, positions), order = random_transformer(3), star, [0, 3, 1, 2]
    shuffled = transformer(tokens[:, order], positions[:, order])
    torch.testing.assert_close(shuffled, transformer(tokens, positions)[:, order])


def test_padding_changes_nothing(star):
    transformer, (tokens, positions) = random_transformer(3), star
    padded = (torch.cat([part, 3 * torch.randn_like(part)], dim=2) for part in star)
    valid = (torch.arange(40) < 20).expand(1, 4, 40)
    torch.testing.assert_close(
        transformer(*padded, valid)[:, :, :20], transformer(tokens, positions)
    )


def test_a_neighbour_reaches_the_others_only_through_the_centre(star):
    transformer, (tokens, positions) = random_transformer(3), star
    changed = tokens.clone()
    changed[:, 1] += torch.randn(20, 32)
    before = transformer(tokens, positions)
    assert (transformer(changed, positions) - before)[:, 2:].abs().max() > 1e-2

    # Pin the centre to the states it had, layer by layer: the change then goes no further.
    states = [groups[0][:, 0] for groups in transformer.layers(tokens, positions, None)]
    for block, state in zip(transformer.cross_blocks, states, strict=True):
        block.update.register_forward_hook(
            lambda _, inputs, output, state=state: state if output.shape == state.shape else None
        )
    after = transformer(changed, positions)
    torch.testing.assert_close(after[:, 2:], before[:, 2:])
    assert (after - before)[:, 1].abs().max() > 1e-2


def test_neighbours_read_the_updated_centre(star):
    """With a simultaneous update, one layer would carry nothing between neighbours."""
    transformer, (tokens, positions) = random_transformer(1), star
    changed = tokens.clone()
    changed[:, 1] += torch.randn(20, 32)
    gap = transformer(changed, positions) - transformer(tokens, positions)
    assert gap[:, 2:].abs().max() > 1e-3


def test_passing_neighbours_in_groups_changes_nothing(star, monkeypatch):
    transformer = random_transformer(3)
    whole = transformer(*star)
    monkeypatch.setattr("mvloma_ros.networks.transformer.block_elements", lambda device: 1)
    torch.testing.assert_close(transformer(*star), whole)


def test_folding_changes_nothing(star):
    transformer = random_transformer(2)
    folded = copy.deepcopy(transformer)
    fold_for_inference(folded)
    torch.testing.assert_close(folded(*star), transformer(*star))


def test_blockwise_bf16_attention_agrees_with_torch():
    torch.manual_seed(0)
    query, key, value = torch.randn(2, 2, 600, 16), *torch.randn(2, 2, 2, 4000, 16)
    valid = torch.rand(2, 4000) < 0.5
    blockwise = attend(query.bfloat16(), key.bfloat16(), value.bfloat16(), valid)
    torch.testing.assert_close(
        blockwise.float(), attend(query, key, value, valid), atol=0.02, rtol=0
    )


@pytest.mark.parametrize(
    ("matcher", "stars", "views", "teraflops"), [("star", 1, 25, 10.234), ("loma", 24, 2, 16.235)]
)
def test_the_paper_size_matcher_costs_what_the_paper_says(matcher, stars, views, teraflops):
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        transformer = StarTransformer(Architecture(matcher=matcher, width=512, layers=9, heads=8))
        tokens, positions = (torch.empty(stars, views, 2048, size) for size in (512, 2))
        prepared = transformer.prepare(tokens.flatten(0, 1), positions.flatten(0, 1))
        transformer(prepared.view_as(tokens), positions)
    print(f"{counter.get_total_flops() / 1e12:.3f} TFLOPs")
    assert counter.get_total_flops() == pytest.approx(teraflops * 1e12, rel=0.02)
