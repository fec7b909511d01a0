import json

import pytest
import torch
from safetensors.torch import save_file

from mvloma_ros.errors import InputError
from mvloma_ros.models.architecture import Architecture
from mvloma_ros.models.backbone import load_backbone
from mvloma_ros.models.checkpoint import SHIPPED, load_network, save_network
from mvloma_ros.models.network import Network


def test_a_model_file_carries_its_architecture(tmp_path):
    network = Network(Architecture(backbone="none", channels=8, width=32, layers=1, heads=2))
    save_network(network, tmp_path / "model.safetensors")
    loaded = load_network(tmp_path)
    assert loaded.architecture == network.architecture
    torch.testing.assert_close(loaded.state_dict(), network.state_dict(), rtol=1e-3, atol=1e-4)


def test_shipped_models_load_and_are_under_10_mb():
    paths = list(SHIPPED.glob("*.safetensors"))
    assert "mvloma-s" in [path.stem for path in paths]
    for path in paths:
        assert path.stat().st_size < 10e6
        assert isinstance(load_network(path.stem), Network)


def test_a_format_1_file_opens_whole(tmp_path):
    sizes = {"backbone": "none", "backbone_layers": 8, "backbone_tokens": 432, "channels": 8}
    sizes |= {"width": 32, "layers": 3, "heads": 1, "head_width": 64}
    stored = Network(Architecture(**sizes, consensus=False))
    metadata = {"mvloma_format": "1", "architecture": json.dumps(sizes), "training": ""}
    save_file(stored.state_dict(), tmp_path / "model.safetensors", metadata)
    loaded = load_network(tmp_path)
    assert loaded.architecture == stored.architecture
    torch.testing.assert_close(loaded.state_dict(), stored.state_dict())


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
        load_backbone(8, 432, SHIPPED / "mvloma-s.safetensors")
