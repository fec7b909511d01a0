"""The training loop. A run is a folder, and running it again resumes it."""

import copy
import logging
import time
from dataclasses import fields
from itertools import islice
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from mvloma_ros.core.errors import InputError
from mvloma_ros.core.settings import TrainingSettings
from mvloma_ros.networks.network import Network
from mvloma_ros.training.mixture import Batches, Mixture, RealSource
from mvloma_ros.training.objective import Objective, StepResult
from mvloma_ros.training.optimizer import Optimizer
from mvloma_ros.training.process_group import ProcessGroup
from mvloma_ros.training.run_folder import Checkpoint, RunFolder
from mvloma_ros.training.start import initialise, training_backbone

logger = logging.getLogger(__name__)

_SAVE_SECONDS = 60
_LOG_STEPS = 50
_WARM_UP_STEPS = 100
_FIGURES = [field.name for field in fields(StepResult)]


class Trainer:
    """`recorded` makes up half the batches."""

    def __init__(
        self, settings: TrainingSettings, folder: Path, recorded: RealSource | None = None
    ) -> None:
        self.settings, self.folder, self.step = settings, RunFolder(folder), 0
        self.group = group = ProcessGroup(settings)
        torch.manual_seed(settings.seed)
        self.network = Network(settings.architecture).to(group.runtime.device)
        self.average = copy.deepcopy(self.network).eval().requires_grad_(False)
        self.optimizer = Optimizer(self.network, settings)
        checkpoint = group.leaders(self.folder.resume(settings) if group.leads else None)
        self.mixture = Mixture(settings, self.network.extractor.colour, recorded)
        if checkpoint:
            self.step = checkpoint.step
            self.network.load_state_dict(checkpoint.network)
            self.average.load_state_dict(checkpoint.average)
            self.optimizer.load_state_dict(checkpoint.optimizer)
        else:
            initialise(self.network, settings)
            self.average.load_state_dict(self.network.state_dict())
        self.objective = Objective(
            training_backbone(settings, group.runtime),
            settings.keypoints,
            group.runtime,
            settings.visibility_filter,
            settings.negative_weight,
        )

    def run(self) -> None:
        """Train until the last step or the time limit, saving every minute and at the end."""
        settings, group = self.settings, self.group
        logger.info("Training on %s from step %d", group.runtime, self.step)
        torch.backends.cudnn.benchmark = True
        own = range(self.step * settings.batches, settings.steps * settings.batches)
        batches = self.mixture.batches(own[group.rank :: group.size], group.runtime.device)
        self.save()
        started = saved = time.monotonic()
        recent, last = [], self.step == settings.steps
        log_steps = min(_LOG_STEPS, max(1, settings.steps // 3))
        progress = tqdm(initial=self.step, total=settings.steps, disable=not group.leads)
        while not last:
            recent.append(self._step(islice(batches, settings.batches // group.size)))
            progress.update()
            now, last = time.monotonic(), self.step == settings.steps
            if settings.minutes:
                last = group.leaders(last or now - started > 60 * settings.minutes)
            if last or self.step % log_steps == 0:
                means = dict(zip(_FIGURES, torch.stack(recent).mean(0).tolist(), strict=True))
                recent.clear()
                progress.set_postfix({name: means[name] for name in ("glue", "precision", "error")})
                if group.leads:
                    self.folder.log(self.step, now - started, means)
            if last or now - saved > _SAVE_SECONDS:
                self.save()
                saved = time.monotonic()
        progress.close()
        group.part()

    def _step(self, batches: Batches) -> Tensor:
        """Returns the figures. Each batch meets the same batch-norm statistics, and their changes
        are averaged, so it does not matter which process gets which batch."""
        settings, share = self.settings, 1 / self.settings.batches
        statistics = [buffer for buffer in self.network.buffers() if buffer.is_floating_point()]
        before = torch.cat(statistics)
        after, figures = torch.zeros_like(before), before.new_zeros(len(_FIGURES))
        self.network.zero_grad()
        for batch in batches:
            _fill(statistics, before)
            result = self.objective(self.network, batch)
            (share * self.objective.total(result)).backward()
            after += share * (torch.cat(statistics) - before)
            figures += share * torch.stack(list(vars(result).values())).detach()
        gradients = [p.grad for p in self.network.parameters() if p.grad is not None]
        self.group.add_up([after, figures, *gradients])
        _fill(statistics, before + after)
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 2.0)
        remaining = 1 - self.step / settings.steps
        self.step += 1
        self.optimizer.step(
            min(1, self.step / _WARM_UP_STEPS, remaining / max(settings.decay, 1e-9))
        )
        self._update_average()
        return figures

    @torch.no_grad()
    def _update_average(self) -> None:
        decay = min(self.settings.ema, (self.step - 1) / (self.step + 9))
        average, current = (
            [value for value in network.state_dict().values() if value.is_floating_point()]
            for network in (self.average, self.network)
        )
        torch._foreach_lerp_(average, current, 1 - decay)

    def save(self) -> None:
        if not self.group.leads:
            return
        if not all(value.isfinite().all() for value in self.network.state_dict().values()):
            raise InputError(
                f"training diverged by step {self.step}; the last good checkpoint is kept. "
                "Start a new run from it with --init and a lower --learning-rate"
            )
        network, average = self.network.state_dict(), self.average.state_dict()
        checkpoint = Checkpoint(
            self.settings, self.step, network, average, self.optimizer.state_dict()
        )
        self.folder.write(checkpoint, self.average)


def _fill(vectors: list[Tensor], joined: Tensor) -> None:
    torch._foreach_copy_(vectors, joined.split([len(vector) for vector in vectors]))
