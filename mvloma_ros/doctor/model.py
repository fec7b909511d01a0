"""The device, and the model's weights. Nothing here downloads."""

import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

import torch

from mvloma_ros.checks.findings import Finding, Level, ok, refusal, warning
from mvloma_ros.core.errors import InputError
from mvloma_ros.core.settings import Settings
from mvloma_ros.frontend.solver import StarSolver
from mvloma_ros.networks.catalogue import Model
from mvloma_ros.networks.runtime import choose_runtime


def check_model(settings: Settings) -> Iterator[Finding]:
    device = _check_device(settings)
    yield device
    if device.level is Level.PROBLEM:
        settings = settings.model_copy(update={"device": "cpu"})
    try:
        yield _check_weights(settings)
    except (InputError, OSError) as error:
        yield refusal("model", error)


def _check_device(settings: Settings) -> Finding:
    try:
        runtime = choose_runtime(settings.device, settings.precision)
    except InputError as error:
        return refusal("device", error)
    if runtime.gpu_problem:
        return warning("device", f"{runtime}, since {runtime.gpu_problem}")
    if runtime.dtype == torch.bfloat16 != choose_runtime(settings.device).dtype:
        return warning("device", f"{runtime} is emulated, and slow; set precision to auto")
    if settings.device == "auto" and runtime.device.type == "cpu" and shutil.which("nvidia-smi"):
        return warning(
            "device",
            f"{runtime}, since torch {torch.__version__} finds no GPU beside the NVIDIA driver; "
            "install a CUDA build of torch that suits the driver",
        )
    return ok("device", str(runtime))


def _check_weights(settings: Settings) -> Finding:
    model = Model.find(settings.model, settings.weights_folder)
    own_backbone = settings.backbone_weights and isinstance(model.source, Path)
    if not (model.folder or own_backbone):
        missing = [str(file.relative_path) for file in model.downloads() if not file.cached()]
        if missing:
            return warning(
                "model",
                f"{settings.model} will download {', '.join(missing)} at its first start; run "
                f"`mvloma download {shlex.quote(settings.model)}` while online, or use mvloma-xs",
            )
    StarSolver(settings)
    return ok("model", f"{settings.model} loads, with nothing to download")
