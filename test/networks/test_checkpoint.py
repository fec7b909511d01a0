import pytest
import torch
from safetensors.torch import load_file, save_file
from support import FORMAT_1, load_network

from mvloma_ros import StarMatcher
from mvloma_ros.core.architecture import Architecture
from mvloma_ros.core.errors import InputError
from mvloma_ros.networks.catalogue import SHIPPED
from mvloma_ros.networks.checkpoint import save_network
from mvloma_ros.networks.network import Network


def test_a_model_file_carries_its_architecture(tmp_path):
    network = Network(Architecture(backbone="none", channels=8, width=32, layers=1, heads=2))
    save_network(network, tmp_path / "model.safetensors")
    loaded = load_network(tmp_path)
    assert loaded.architecture == network.architecture
    torch.testing.assert_close(loaded.state_dict(), network.state_dict(), rtol=1e-3, atol=1e-4)


def test_shipped_models_load_and_are_under_10_mb():
    paths = list(SHIPPED.glob("*.safetensors"))
    assert {path.stem for path in paths} == {"mvloma-s", "mvloma-xs"}
    for path in paths:
        assert path.stat().st_size < 10e6
        assert isinstance(load_network(path.stem), Network)


def test_a_format_1_file_opens_whole():
    network, stored = load_network(FORMAT_1), load_file(FORMAT_1 / "model.safetensors")
    assert network.consensus is None
    loaded = {name.removeprefix("extractor."): t for name, t in network.state_dict().items()}
    stored = {name.replace("head.mlp", "head"): t for name, t in stored.items()}
    torch.testing.assert_close(loaded, stored, check_dtype=False)


def test_the_smallest_model_needs_no_download(tmp_path, frames):
    (matches,) = StarMatcher("mvloma-xs", weights_folder=tmp_path).match(
        frames[0].image, [frames[1].image]
    )
    assert len(matches) > 100


def test_an_unknown_name_lists_the_models():
    with pytest.raises(InputError, match="no model 'mvloma-xl'; use mvloma-s"):
        load_network("mvloma-xl")


@pytest.mark.parametrize(
    ("metadata", "cause"), [(None, "not an MVLoMa model"), ({"mvloma_format": "9"}, "upgrade")]
)
def test_a_foreign_file_is_refused(tmp_path, metadata, cause):
    save_file({"weight": torch.ones(1)}, tmp_path / "other.safetensors", metadata)
    with pytest.raises(InputError, match=cause):
        load_network(tmp_path / "other.safetensors")


def test_a_cut_file_is_refused(tmp_path):
    (tmp_path / "cut").write_bytes((SHIPPED / "mvloma-s.safetensors").read_bytes()[:100_000])
    with pytest.raises(InputError, match="not a whole safetensors file"):
        load_network(tmp_path / "cut")


def test_wrong_backbone_weights_are_refused():
    with pytest.raises(InputError, match="facebook/dinov2-small"):
        StarMatcher(backbone_weights=SHIPPED / "mvloma-s.safetensors")
