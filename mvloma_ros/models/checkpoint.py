"""Model files: safetensors, with the format version and the architecture in the metadata."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save

from mvloma_ros.errors import InputError
from mvloma_ros.files import replacing
from mvloma_ros.models.architecture import Architecture
from mvloma_ros.models.network import Network

FORMAT_VERSION = 2
SHIPPED = Path(__file__).parent / "weights"


def find_model(model: str | Path) -> Path:
    """The file of a shipped model's name, of a training run's folder, or the path itself."""
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.safetensors"))}
    path = shipped.get(str(model), Path(model).expanduser())
    if path.is_dir():
        path /= "model.safetensors"
    if not path.is_file():
        raise InputError(f"no model '{model}'; use {', '.join(shipped)} or a .safetensors file")
    return path


def save_network(network: Network, path: Path, training: str = "") -> None:
    """Store in fp16. `training` records the settings that made the weights."""
    tensors = {
        name: (value.half() if value.is_floating_point() else value).cpu().contiguous()
        for name, value in network.state_dict().items()
    }
    metadata = {
        "mvloma_format": str(FORMAT_VERSION),
        "architecture": json.dumps(asdict(network.architecture)),
        "training": training,
    }
    with replacing(path) as scratch:
        scratch.write_bytes(save(tensors, metadata))


def stored_architecture(fields: dict[str, Any]) -> Architecture:
    """Format 1 has no `consensus` field, and its models have no such step."""
    return Architecture(**{"consensus": False, **fields})


def load_network(model: str | Path) -> Network:
    path = find_model(model)
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
    except SafetensorError as error:
        raise InputError(f"{path} is not a whole safetensors file ({error})") from error
    version = metadata.get("mvloma_format")
    if version is None:
        raise InputError(f"{path} is not an MVLoMa model; use one that `mvloma train` wrote")
    if version not in map(str, range(1, FORMAT_VERSION + 1)):
        raise InputError(f"{path} has model format {version}; upgrade mvloma_ros to read it")
    network = Network(stored_architecture(json.loads(metadata["architecture"])))
    network.load_state_dict(load_file(path))
    return network
