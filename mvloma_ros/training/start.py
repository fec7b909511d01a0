"""Where a run starts from: its architecture, and its first weights."""

import logging
from dataclasses import replace
from pathlib import Path

from mvloma_ros.core.architecture import Architecture
from mvloma_ros.core.errors import InputError
from mvloma_ros.core.settings import TrainingSettings
from mvloma_ros.networks.backbones.frozen import FrozenBackbone
from mvloma_ros.networks.backbones.kinds import LOMA_DINOV2, load_backbone
from mvloma_ros.networks.catalogue import Model, optional_path
from mvloma_ros.networks.network import Network
from mvloma_ros.networks.runtime import Runtime
from mvloma_ros.training.run_folder import RunFolder

logger = logging.getLogger(__name__)


def inherited_architecture(folder: Path, init: str) -> Architecture:
    """What holds where the user says nothing: the run's own, else that of `init` as a star."""
    if checkpoint := RunFolder(folder).read():
        return checkpoint.settings.architecture
    return replace(Model.find(init).architecture, matcher="star") if init else Architecture()


def initialise(network: Network, settings: TrainingSettings) -> None:
    """Copy every tensor of the same name and shape from `init`, so that sizes may differ."""
    size = settings.architecture
    if size.matcher != "star":
        raise InputError(f"training makes star models, not matcher={size.matcher}")
    source = Model.find(settings.init, settings.weights_folder) if settings.init else None
    if size.extractor != "pyramid" and (
        not source or source.architecture.extractor != size.extractor
    ):
        raise InputError(
            f"the {size.extractor} extractor's detector does not learn; "
            "give --init a model that has it"
        )
    if source:
        wanted = network.state_dict()
        fitting = {
            name: value
            for name, value in source.network().state_dict().items()
            if name in wanted and wanted[name].shape == value.shape
        }
        logger.info("Starting from %d of %d tensors", len(fitting), len(wanted))
        network.load_state_dict(fitting, strict=False)


def training_backbone(settings: TrainingSettings, runtime: Runtime) -> FrozenBackbone | None:
    size = settings.architecture
    if size.backbone == LOMA_DINOV2 and settings.init:  # a LoMa checkpoint holds its own
        model = replace(Model.find(settings.init, settings.weights_folder), architecture=size)
        return model.backbone(runtime, settings.backbone_weights)
    paths = map(optional_path, (settings.backbone_weights, settings.weights_folder))
    return load_backbone(size, runtime, *paths)
