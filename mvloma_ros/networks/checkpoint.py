"""Model files: safetensors, with the format version and the architecture in the metadata."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save

from mvloma_ros.core.architecture import Architecture
from mvloma_ros.core.errors import InputError
from mvloma_ros.core.files import replacing
from mvloma_ros.models.tensors import Tensors, renamed
from mvloma_ros.networks.network import Network

FORMAT_VERSION = 2
_FROM_FORMAT_1 = ((r"^head\.mlp\.", "head."), (r"^(pyramid|detector|head)\.", r"extractor.\1."))


def save_network(network: Network, path: Path, training: str = "") -> None:
    """`training` records the settings that made the weights."""
    # Other people's extractors hold values that fp16 does not.
    dtype = torch.float16 if network.architecture.extractor == "pyramid" else torch.float32
    tensors = {
        name: (value.to(dtype) if value.is_floating_point() else value).cpu().contiguous()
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


def stored_tensors(tensors: Tensors) -> Tensors:
    """Format 1 names the extractor's parts without their parent."""
    return renamed(tensors, _FROM_FORMAT_1)


def read_architecture(path: Path) -> Architecture:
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
    return stored_architecture(json.loads(metadata["architecture"]))


def read_network(path: Path) -> Network:
    network = Network(read_architecture(path))
    network.load_state_dict(stored_tensors(load_file(path)))
    return network
