"""A backbone added from outside, in the paper's extractor."""

import sys

import numpy as np
import pytest
import torch

from mvloma_ros import StarMatcher
from mvloma_ros.core.architecture import Architecture
from mvloma_ros.core.errors import InputError
from mvloma_ros.networks.backbones.kinds import load_backbone
from mvloma_ros.networks.checkpoint import save_network
from mvloma_ros.networks.network import Network
from mvloma_ros.networks.runtime import choose_runtime

PLUGIN = """
import torch.nn.functional as F
from mvloma_ros.models.backbones import Backbone, BackboneKind, WeightsFile

encoded, fused = [], []

class Colours(Backbone):
    def encode(self, images):
        encoded.append(F.avg_pool2d(images, 8))
        return encoded[-1]

    def fuse(self, stars):
        fused.append(stars)
        return stars - stars[:, :1]

KIND = BackboneKind(lambda path, layers: Colours(), WeightsFile("me/colours"), 3, 8, True)
"""


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    (tmp_path / "colours.py").write_text(PLUGIN)
    (tmp_path / "colours-1.dist-info").mkdir()
    (tmp_path / "colours-1.dist-info/METADATA").write_text("Name: colours\nVersion: 1\n")
    entry = "[mvloma_ros.backbones]\ncolours = colours:KIND\n"
    (tmp_path / "colours-1.dist-info/entry_points.txt").write_text(entry)
    monkeypatch.syspath_prepend(tmp_path)
    yield __import__("colours")
    del sys.modules["colours"]


def test_views_are_encoded_once_and_fused_in_each_star_centre_first(plugin, tmp_path):
    size = Architecture(
        "loma", "colours", image_size=32, descriptor_size=16, width=16, consensus=False
    )
    save_network(Network(size), tmp_path / "model.safetensors")
    matcher = StarMatcher(tmp_path, backbone_weights="unused", precision="fp32", min_confidence=0)
    rng = np.random.default_rng(0)
    a, b, c = (matcher.extract(rng.integers(0, 256, (48, w, 3), np.uint8)) for w in (64, 64, 40))
    assert not plugin.fused
    assert all(len(matches) for matches in matcher.match(b, [a, c]) + matcher.match(c, [a]))
    assert len(plugin.encoded) == 3
    for star, order in zip(plugin.fused, ([1, 0, 2], [2, 0]), strict=True):
        torch.testing.assert_close(star[0], torch.cat(plugin.encoded)[order])


@pytest.mark.parametrize("name", ["vggt", "vggt-omega", "pi3"])
def test_missing_authors_code_is_named_before_any_download(name, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, name.replace("-", "_"), None)
    with pytest.raises(InputError, match="needs its authors' code: pip install git"):
        load_backbone(Architecture("loma", name), choose_runtime(), folder=tmp_path)
