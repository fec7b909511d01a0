import pytest
import torch
import torch.nn.functional as F

from mvloma_ros.core.architecture import Architecture
from mvloma_ros.networks.assignment import Keys
from mvloma_ros.networks.consensus import Consensus
from mvloma_ros.networks.local_motion import local_motion
from mvloma_ros.networks.network import Network

COUNT = 400
AFFINE = torch.tensor([[0.8, 0.3], [-0.3, 0.9]])


@pytest.fixture
def points():
    torch.manual_seed(0)
    return torch.rand(COUNT, 2) * 2 - 1


def looks(count=COUNT):
    return 5 * F.normalize(torch.randn(count, 32), dim=1)


@torch.no_grad()
def both_assignments(descriptors, positions, dtype=torch.float32):
    keys = Keys(
        torch.stack(descriptors)[None].to(dtype), torch.full((1, len(positions), COUNT), 9.0), None
    )
    first = keys.assign()
    consensus = Consensus().to(dtype)
    return first, consensus.guide(keys, first, torch.stack(positions)[None], COUNT).best()


def right_share(assignment, rows, edge=0):
    return (assignment.center_index[0, edge] == torch.arange(COUNT))[rows].float().mean()


def test_local_motion_follows_the_right_matches_and_ignores_a_points_own(points):
    sources = 10 * points
    truth = sources @ AFFINE + 2
    targets = torch.cat([truth[:60].flip(0), truth[60:]])
    motion = local_motion(sources[None, None], targets[None, None], torch.ones(1, 1, COUNT), COUNT)
    errors = (motion.predicted[0, 0] - truth).norm(dim=1)
    assert errors[:60].median() < 0.1
    assert errors.quantile(0.9) < 0.3


def test_local_motion_without_any_match_is_finite(points):
    motion = local_motion(points[None, None], -points[None, None], torch.zeros(1, 1, COUNT), 100)
    assert motion.predicted.isfinite().all()
    assert motion.evidence.isfinite().all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_nearby_matches_tell_look_alikes_apart(points, dtype):
    descriptors = torch.cat([looks(40).repeat(4, 1), looks(240)])
    first, second = both_assignments([descriptors] * 2, [points, points @ AFFINE + 0.1], dtype)
    assert right_share(first, slice(160)) < 0.3
    assert right_share(second, slice(160)) > 0.85


def test_a_view_in_between_bridges_a_change_of_look(points):
    near, far = looks(), looks()
    places = [points, torch.rand(COUNT, 2), torch.rand(COUNT, 2)]
    alone = both_assignments([near, far], places[:2])[1]
    bridged = both_assignments([near, far, near + far], places)[1]
    assert right_share(alone, slice(None)) < 0.05
    assert right_share(bridged, slice(None)) > 0.2


def test_blocks_of_edges_change_nothing(points, monkeypatch):
    base = looks()
    star = [base + 0.5 * looks() for _ in range(4)], [points + 0.1 * n for n in range(4)]
    torch.manual_seed(1)
    whole = both_assignments(*star)[1]
    monkeypatch.setattr("mvloma_ros.networks.runtime.block_elements", lambda device: 1)
    torch.manual_seed(1)
    torch.testing.assert_close(vars(both_assignments(*star)[1]), vars(whole), atol=1e-4, rtol=0)


def test_a_star_is_assigned_without_reading_any_value_back():
    """The meta device has shapes but no values, so what would stall a GPU fails there."""
    with torch.device("meta"):
        network, valid = Network(Architecture()), torch.ones(1, 5, 300, dtype=torch.bool)
        tokens, positions = torch.ones(1, 5, 300, 128), torch.ones(1, 5, 300, 2)
    with torch.no_grad():
        best = network.assign(tokens, positions, valid, 300)
    assert best.center_index.shape == best.confidence.shape == (1, 4, 300)


def test_matches_that_agree_only_by_chance_are_not_believed(points):
    descriptors = looks()
    star = [descriptors, descriptors, looks()], [points, points + 0.1, points.flip(0)]
    keys = Keys(torch.stack(star[0])[None] / 2, torch.zeros(1, 3, COUNT), None)
    guided = Consensus().guide(keys, keys.assign(), torch.stack(star[1])[None], COUNT)
    related, unrelated = guided.belief.flatten()
    assert related > 0.95
    assert unrelated < 0.05
