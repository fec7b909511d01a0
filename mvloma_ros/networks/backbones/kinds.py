"""The backbones by name: ours, and those that installed packages add."""

from functools import partial
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from mvloma_ros.core.architecture import Architecture
from mvloma_ros.core.errors import InputError
from mvloma_ros.models.backbones import BackboneKind
from mvloma_ros.models.downloads import WeightsFile
from mvloma_ros.models.tensors import fitting
from mvloma_ros.networks.backbones.adapters import load_pi3, load_vggt
from mvloma_ros.networks.backbones.frozen import FrozenBackbone
from mvloma_ros.networks.backbones.vit import VitSize
from mvloma_ros.networks.backbones.vit_weights import load_dinov2, load_from_authors
from mvloma_ros.networks.runtime import Runtime

ENTRY_POINTS = "mvloma_ros.backbones"
LOMA_DINOV2 = "loma-dinov2"
LOMA_DINOV2_PREFIX = "_descriptor.encoder.frozen_dinov2.dinov2_vitl14."
LOMA_RELEASES = "https://github.com/davnords/storage/releases/download/loma"
_BY_NC = "CC BY-NC 4.0"


def _dinov2(name: str, size: VitSize, revision: str | None = None) -> BackboneKind:
    weights = WeightsFile(f"facebook/dinov2-{name}", pin=revision)
    return BackboneKind(partial(load_dinov2, size), weights, size.width)


def _da3(name: str, size: VitSize, restriction: str = "") -> BackboneKind:
    load = partial(load_from_authors, size, "model.backbone.pretrained.")
    weights = WeightsFile(f"depth-anything/DA3-{name}", restriction=restriction)
    return BackboneKind(load, weights, 2 * size.width, multi_view=True)


_adapted = partial(BackboneKind, width=2048, multi_view=True)
KINDS = {
    "dinov2-small": _dinov2("small", VitSize(384, 12), "ed25f3a31f01632728cabb09d1542f84ab7b0056"),
    "dinov2-base": _dinov2("base", VitSize(768, 12)),
    "dinov2-large": _dinov2("large", VitSize(1024, 24)),
    LOMA_DINOV2: BackboneKind(
        partial(load_from_authors, VitSize(1024, 24, standardises=False), LOMA_DINOV2_PREFIX),
        WeightsFile(LOMA_RELEASES, "loma_L.pth"),
        1024,
    ),
    "da3-small": _da3("SMALL", VitSize(384, 12, 4)),
    "da3-base": _da3("BASE", VitSize(768, 12, 4)),
    "da3-large": _da3("LARGE-1.1", VitSize(1024, 24, 8), _BY_NC),
    "da3-giant": _da3("GIANT-1.1", VitSize(1536, 40, 13, gated=True), _BY_NC),
    "vggt": _adapted(
        partial(load_vggt, "vggt"),
        WeightsFile("facebook/VGGT-1B", restriction="see its model card"),
        needs=("vggt", "git+https://github.com/facebookresearch/vggt"),
    ),
    "vggt-omega": _adapted(
        partial(load_vggt, "vggt_omega"),
        WeightsFile(
            "facebook/VGGT-Omega",
            "vggt_omega_1b_512.pt",
            restriction="request access on its page, then run `hf auth login`",
        ),
        patch=16,
        needs=("vggt_omega", "git+https://github.com/facebookresearch/vggt-omega"),
    ),
    "pi3": _adapted(
        load_pi3,
        WeightsFile("yyfz233/Pi3", restriction=_BY_NC),
        needs=("pi3", "git+https://github.com/yyfz/Pi3"),
    ),
}


def backbone_kind(name: str) -> BackboneKind | None:
    if name == "none" or name in KINDS:
        return KINDS.get(name)
    added = entry_points(group=ENTRY_POINTS)
    if name not in added.names:
        known = ", ".join(["none", *KINDS, *sorted(added.names)])
        raise InputError(f"no backbone '{name}'; use {known}, or install the package that adds it")
    return added[name].load()


def load_backbone(
    size: Architecture, runtime: Runtime, file: Path | None = None, folder: Path | None = None
) -> FrozenBackbone | None:
    """From `file`, which may also be the folder that holds it; else as `WeightsFile.find` says."""
    kind = backbone_kind(size.backbone)
    if kind is None:
        return None
    if kind.needs and not find_spec(kind.needs[0]):
        raise InputError(
            f"the {size.backbone} backbone needs its authors' code: pip install {kind.needs[1]}"
        )
    path = file or kind.weights.find(folder)
    if path.is_dir():
        path /= kind.weights.name
    with fitting(path, f"{kind.weights.source}/{kind.weights.name}"):
        backbone = kind.load(path, size.backbone_layers)
    return FrozenBackbone(backbone, kind, runtime)
