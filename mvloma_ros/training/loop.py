"""The training loop. A run is a folder, and running it again resumes it."""

import copy
import json
import logging
import math
import os
import shutil
import time
from pathlib import Path

import torch
from torch.utils.data import DataLoader
from tqdm import tqdm

from mvloma_ros.config import TrainingSettings
from mvloma_ros.errors import InputError
from mvloma_ros.files import replacing
from mvloma_ros.models.backbone import load_backbone
from mvloma_ros.models.checkpoint import load_network, save_network, stored_architecture
from mvloma_ros.models.network import Network
from mvloma_ros.models.runtime import choose_runtime, keep_freed_memory
from mvloma_ros.training.objective import Objective, StepResult
from mvloma_ros.training.optimizer import Optimizer
from mvloma_ros.training.renderer import Renderer
from mvloma_ros.training.stars import StarPlan, StarPlans
from mvloma_ros.training.textures import make_tiles

logger = logging.getLogger(__name__)

CHECKPOINT_VERSION = 2
_SAVE_SECONDS = 60
_LOG_STEPS = 50
_WARM_UP_STEPS = 100
# Settings that say where a run executes, and so may change when it resumes.
_MOVABLE = {"device", "precision", "compile", "backbone_weights", "textures", "minutes"}


class Trainer:
    def __init__(self, settings: TrainingSettings, folder: Path) -> None:
        self.settings, self.folder, self.step = settings, folder, 0
        self.runtime = choose_runtime(settings.device, settings.precision)
        device, size = self.runtime.device, settings.architecture
        if settings.compile and shutil.which("c++") is None:
            raise InputError("compiling the renderer needs g++; install it, or add --no-compile")
        keep_freed_memory()
        torch.manual_seed(settings.seed)
        self.network = Network(size).to(device)
        self.average = copy.deepcopy(self.network).eval().requires_grad_(False)
        self.optimizer = Optimizer(self.network)
        if (folder / "checkpoint.pt").exists():
            self._resume()
        elif folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
            raise InputError(
                f"{folder} is neither empty nor a training run; choose another --output"
            )
        elif settings.init:
            _copy_fitting_weights(load_network(settings.init), self.network)
        backbone = None
        if size.backbone != "none":
            weights = Path(settings.backbone_weights) if settings.backbone_weights else None
            # Patches as large, in pixels, as they will be in a VGA image.
            tokens = size.backbone_tokens * settings.width * settings.height // (640 * 480)
            backbone = load_backbone(size.backbone_layers, tokens, weights)
            backbone.to(device, self.runtime.dtype)
        self.objective = Objective(
            backbone,
            settings.keypoints,
            self.runtime.dtype,
            settings.visibility_filter,
            settings.negative_weight,
        )
        tiles = make_tiles(settings.tiles, settings.seed, settings.textures)
        self.renderer = Renderer(tiles, device, settings.compile)

    def run(self) -> None:
        """Train until the last step or the time limit, saving every minute and at the end."""
        settings = self.settings
        logger.info("Training on %s from step %d", self.runtime, self.step)
        torch.backends.cudnn.benchmark = True
        self.folder.mkdir(parents=True, exist_ok=True)
        self.save()
        started = saved = time.monotonic()
        recent = []
        plans = tqdm(self._plans(), initial=self.step, total=settings.steps, unit="step")
        for plan in plans:
            result = self._train_on(plan)
            recent.append(torch.stack(list(vars(result).values())).detach())
            now = time.monotonic()
            last = self.step == settings.steps or now - started > 60 * (
                settings.minutes or math.inf
            )
            if last or self.step % _LOG_STEPS == 0:
                means = dict(zip(vars(result), torch.stack(recent).mean(0).tolist(), strict=True))
                recent.clear()
                plans.set_postfix({name: means[name] for name in ("glue", "precision", "error")})
                with (self.folder / "log.jsonl").open("a") as log:
                    print(
                        json.dumps({"step": self.step, "seconds": now - started} | means), file=log
                    )
            if last or now - saved > _SAVE_SECONDS:
                self.save()
                saved = now
            if last and self.step < settings.steps:
                break

    def _plans(self) -> DataLoader[StarPlan]:
        settings = self.settings
        plans = StarPlans(
            settings.seed, settings.images, settings.views, settings.tiles, settings.width
        )
        workers = 0 if self.runtime.device.type == "cpu" else min(4, os.cpu_count() or 1)
        steps = range(self.step, settings.steps)
        return DataLoader(plans, batch_size=None, sampler=steps, num_workers=workers)

    def _train_on(self, plan: StarPlan) -> StepResult:
        settings = self.settings
        torch.manual_seed(settings.seed * 2**32 + self.step)
        batch = plan.render(self.renderer, settings.width, settings.height, self.runtime.device)
        result = self.objective(self.network, batch)
        self.network.zero_grad()
        self.objective.total(result).backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 2.0)
        remaining = 1 - self.step / settings.steps
        self.step += 1
        schedule = min(1, self.step / _WARM_UP_STEPS, remaining / max(settings.decay, 1e-9))
        self.optimizer.step(settings.learning_rate * schedule)
        self._update_average()
        return result

    @torch.no_grad()
    def _update_average(self) -> None:
        decay = min(self.settings.ema, (self.step - 1) / (self.step + 9))
        average, current = (
            [value for value in network.state_dict().values() if value.is_floating_point()]
            for network in (self.average, self.network)
        )
        torch._foreach_lerp_(average, current, 1 - decay)

    def save(self) -> None:
        if not all(value.isfinite().all() for value in self.network.state_dict().values()):
            raise InputError(
                f"training diverged by step {self.step}; the last good checkpoint is kept. "
                "Start a new run from it with --init and a lower --learning-rate"
            )
        state = {
            "version": CHECKPOINT_VERSION,
            "settings": self.settings.model_dump(mode="json"),
            "step": self.step,
            "network": self.network.state_dict(),
            "average": self.average.state_dict(),
            "optimizer": self.optimizer.state_dict(),
        }
        with replacing(self.folder / "checkpoint.pt") as scratch:
            torch.save(state, scratch)
        if self.step:
            record = json.dumps({"step": self.step, "settings": state["settings"]})
            save_network(self.average, self.folder / "model.safetensors", record)

    def _resume(self) -> None:
        path = self.folder / "checkpoint.pt"
        try:
            state = torch.load(path, self.runtime.device, weights_only=True)
            version = state["version"]
        except Exception as error:
            raise InputError(
                f"{path} is not a whole checkpoint; choose another --output"
            ) from error
        if version not in range(1, CHECKPOINT_VERSION + 1):
            raise InputError(f"{path} has checkpoint format {version}; upgrade mvloma_ros")
        architecture = stored_architecture(state["settings"]["architecture"])
        before = TrainingSettings.model_validate(state["settings"] | {"architecture": architecture})
        for name, value in self.settings:
            if name not in _MOVABLE and getattr(before, name) != value:
                raise InputError(
                    f"{self.folder} was trained with {name}={getattr(before, name)}, not {value}; "
                    "resume with the same settings, or choose another --output"
                )
        self.step = state["step"]
        self.network.load_state_dict(state["network"])
        self.average.load_state_dict(state["average"])
        self.optimizer.load_state_dict(state["optimizer"])


def _copy_fitting_weights(source: Network, target: Network) -> None:
    """Copy every tensor of the same name and shape, so that a model can seed a smaller one."""
    wanted = target.state_dict()
    fitting = {
        name: value
        for name, value in source.state_dict().items()
        if name in wanted and wanted[name].shape == value.shape
    }
    logger.info("Starting from %d of %d tensors", len(fitting), len(wanted))
    target.load_state_dict(fitting, strict=False)
