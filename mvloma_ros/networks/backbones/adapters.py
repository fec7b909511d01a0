"""VGGT, VGGT-Omega and pi3, run by their authors' code. Each starts with a single-view encoder."""

from importlib import import_module
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from mvloma_ros.models.backbones import Backbone
from mvloma_ros.models.tensors import read_tensors, under
from mvloma_ros.networks.backbones.frozen import standardised


class _Adapter(Backbone):
    def __init__(self, model: Any, encoder: nn.Module) -> None:
        super().__init__()
        self.model, self.encoder = model, encoder

    def encode(self, images: Tensor) -> Tensor:
        tokens = self.encoder(standardised(images), is_training=True)["x_norm_patchtokens"]
        return tokens.mT.unflatten(2, (images.shape[2] // self.model.patch_size, -1))

    def fuse(self, stars: Tensor) -> Tensor:
        count, views, _, height, width = stars.shape
        size = height * self.model.patch_size, width * self.model.patch_size
        tokens = self._across_views(stars.flatten(0, 1).flatten(2).mT, count, views, size)
        return tokens[..., -height * width :, :].mT.reshape(count, views, -1, height, width)

    def _across_views(
        self, tokens: Tensor, count: int, views: int, size: tuple[int, int]
    ) -> Tensor:
        """[B V, patches, C] -> each view's special tokens and then its patches'."""
        raise NotImplementedError


class _Cached(nn.Module):
    """Takes the encoder's place, and answers with the tokens that it gave before."""

    def __init__(self, tokens: Tensor | None = None) -> None:
        super().__init__()
        self.tokens = tokens

    def forward(self, _images: Tensor) -> Tensor | None:
        return self.tokens


class Vggt(_Adapter):
    """The aggregator of VGGT or of VGGT-Omega."""

    def __init__(self, aggregator: Any) -> None:
        super().__init__(aggregator, aggregator.patch_embed)
        aggregator.patch_embed = _Cached()

    def _across_views(
        self, tokens: Tensor, count: int, views: int, size: tuple[int, int]
    ) -> Tensor:
        self.model.patch_embed = _Cached(tokens)
        layers, _ = self.model(tokens.new_zeros(count, views, 3, *size))
        return layers[-1]


class Pi3(_Adapter):
    def __init__(self, model: Any) -> None:
        super().__init__(model, model.encoder)

    def _across_views(
        self, tokens: Tensor, count: int, views: int, size: tuple[int, int]
    ) -> Tensor:
        return self.model.decode(tokens, views, *size)[0]


def load_vggt(package: str, path: Path, _layers: int) -> Vggt:
    aggregator = import_module(f"{package}.models.aggregator").Aggregator()
    aggregator.load_state_dict(under(read_tensors(path), "aggregator."))
    return Vggt(aggregator)


def load_pi3(path: Path, _layers: int) -> Pi3:
    model = import_module("pi3.models.pi3").Pi3()
    model.load_state_dict(read_tensors(path))
    for name in [
        name for name, _ in model.named_children() if name.endswith(("_decoder", "_head"))
    ]:
        delattr(model, name)
    return Pi3(model)
