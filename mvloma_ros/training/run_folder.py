"""What a training run keeps: its checkpoint, its model and its logs."""

import json
import logging
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from mvloma_ros.core.errors import InputError
from mvloma_ros.core.files import replacing
from mvloma_ros.core.settings import TrainingSettings
from mvloma_ros.models.tensors import Tensors
from mvloma_ros.networks.checkpoint import save_network, stored_architecture, stored_tensors
from mvloma_ros.networks.network import Network

logger = logging.getLogger(__name__)

CHECKPOINT_VERSION = 2
# Settings that say where a run executes, and so may change when it resumes.
_MOVABLE = {
    *("device", "precision", "compile", "minutes"),
    *("backbone_weights", "weights_folder", "textures"),
}


@dataclass(frozen=True)
class Checkpoint:
    settings: TrainingSettings
    step: int
    network: Tensors
    average: Tensors
    optimizer: list[dict[str, Any]]


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self) -> Checkpoint | None:
        """None if the run has yet to start."""
        path = self.path / "checkpoint.pt"
        if not path.exists():
            if self.path.is_file() or (self.path.is_dir() and any(self.path.iterdir())):
                raise InputError(
                    f"{self.path} is neither empty nor a training run; choose another --output"
                )
            return None
        try:
            state = torch.load(path, "cpu", weights_only=True)
            version = state["version"]
        except Exception as error:
            raise InputError(
                f"{path} is not a whole checkpoint; choose another --output"
            ) from error
        if version not in range(1, CHECKPOINT_VERSION + 1):
            raise InputError(f"{path} has checkpoint format {version}; upgrade mvloma_ros")
        architecture = stored_architecture(state["settings"]["architecture"])
        return Checkpoint(
            TrainingSettings.model_validate(state["settings"] | {"architecture": architecture}),
            state["step"],
            stored_tensors(state["network"]),
            stored_tensors(state["average"]),
            state["optimizer"],
        )

    def resume(self, settings: TrainingSettings) -> Checkpoint | None:
        checkpoint = self.read()
        for name, before in checkpoint.settings if checkpoint else ():
            if name not in _MOVABLE and before != getattr(settings, name):
                raise InputError(
                    f"{self.path} was trained with {name}={before}, not {getattr(settings, name)}; "
                    "resume with the same settings, or choose another --output"
                )
        return checkpoint

    def write(self, checkpoint: Checkpoint, model: Network) -> None:
        settings = checkpoint.settings.model_dump(mode="json")
        self.path.mkdir(parents=True, exist_ok=True)
        with replacing(self.path / "checkpoint.pt") as scratch:
            stored = {"version": CHECKPOINT_VERSION, "settings": settings}
            torch.save(vars(checkpoint) | stored, scratch)
        if checkpoint.step:
            record = json.dumps({"step": checkpoint.step, "settings": settings})
            save_network(model, self.path / "model.safetensors", record)

    def log(self, step: int, seconds: float, figures: dict[str, float]) -> None:
        with (self.path / "log.jsonl").open("a") as log:
            print(json.dumps({"step": step, "seconds": seconds} | figures), file=log)
        if self._board:
            for name, value in figures.items():
                self._board.add_scalar(name, value, step)
            self._board.flush()

    @cached_property
    def _board(self) -> Any:
        if not find_spec("tensorboard"):
            logger.info("For TensorBoard logs, pip install tensorboard")
            return None
        from torch.utils.tensorboard import SummaryWriter

        return SummaryWriter(str(self.path / "tensorboard"))
