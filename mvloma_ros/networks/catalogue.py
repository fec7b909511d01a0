"""From what a user calls a model to its networks."""

from dataclasses import dataclass
from pathlib import Path

from mvloma_ros.core.architecture import Architecture
from mvloma_ros.core.errors import InputError
from mvloma_ros.models.downloads import WeightsFile
from mvloma_ros.networks.backbones.frozen import FrozenBackbone
from mvloma_ros.networks.backbones.kinds import LOMA_DINOV2, backbone_kind, load_backbone
from mvloma_ros.networks.checkpoint import read_architecture, read_network
from mvloma_ros.networks.network import Network
from mvloma_ros.networks.public import PUBLIC, PublicModel
from mvloma_ros.networks.runtime import Runtime

SHIPPED = Path(__file__).parents[1] / "models" / "weights"


def optional_path(text: str | Path) -> Path | None:
    return Path(text).expanduser() if text else None


@dataclass(frozen=True)
class Model:
    """A model that has been found. Nothing is downloaded or loaded until it is asked for."""

    architecture: Architecture
    source: Path | PublicModel
    folder: Path | None
    """Where other people's weights are. Without one, they are downloaded."""

    @classmethod
    def find(cls, model: str | Path, weights_folder: str | Path = "") -> "Model":
        """By name; or by the path of our file, a run's folder, a public file or its folder."""
        folder = optional_path(weights_folder)
        if public := PUBLIC.get(str(model)):
            return cls(public.architecture, public, folder)
        shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.safetensors"))}
        path = shipped.get(str(model), Path(model).expanduser())
        if (path / "model.safetensors").is_file():
            path /= "model.safetensors"
        home = path if path.is_dir() else path.parent
        held = {
            name: public
            for name, public in PUBLIC.items()
            if (file := home / public.files[0].name).is_file() and path in (home, file)
        }
        if len(held) > 1:
            raise InputError(f"{path} holds {', '.join(held)}; name one, and set weights_folder")
        for public in held.values():
            return cls(public.architecture, public, home)
        if not path.is_file() or path.suffix in (".pt", ".pth"):
            raise InputError(
                f"no model '{model}'; use {', '.join([*shipped, *PUBLIC])}, what `mvloma train` "
                "wrote, or a public checkpoint under its original file name"
            )
        return cls(read_architecture(path), path, folder)

    def downloads(self) -> list[WeightsFile]:
        if isinstance(self.source, PublicModel):
            return list(self.source.files)
        kind = backbone_kind(self.architecture.backbone)
        return [kind.weights] if kind else []

    def network(self) -> Network:
        if isinstance(self.source, PublicModel):
            return self.source.load([file.find(self.folder) for file in self.source.files])
        return read_network(self.source)

    def backbone(self, runtime: Runtime, file: str | Path = "") -> FrozenBackbone | None:
        if isinstance(self.source, PublicModel) and self.architecture.backbone == LOMA_DINOV2:
            file = file or self.source.files[0].find(self.folder)
        return load_backbone(self.architecture, runtime, optional_path(file), self.folder)
