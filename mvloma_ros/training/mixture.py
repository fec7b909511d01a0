"""Drawing batches from rendered scenes and real data. A batch depends only on the seed and its
number, so that runs can resume and processes can share them."""

import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from mvloma_ros.core.errors import InputError
from mvloma_ros.core.settings import DataSource, TrainingSettings
from mvloma_ros.simulation.renderer import Renderer
from mvloma_ros.simulation.sensor import degrade
from mvloma_ros.simulation.textures import make_tiles
from mvloma_ros.training.overlap import PosedStars
from mvloma_ros.training.real_views import RealView, stacked
from mvloma_ros.training.stars import StarBatch, StarPlan, StarPlans

RENDERED = "rendered"
Batches = Iterator[StarBatch]


class RealSource(Protocol):
    def draw(self, rng: np.random.Generator, views: int) -> list[RealView]:
        """A star, centre first."""


class Mixture(Dataset[StarPlan | StarBatch | InputError]):
    def __init__(
        self, settings: TrainingSettings, colour: bool, recorded: RealSource | None
    ) -> None:
        self.settings, data = settings, settings.data or (DataSource(path=RENDERED),)
        size = settings.width, settings.height
        self._sources: list[RealSource | None] = [
            None if s.path == RENDERED else PosedStars(Path(s.path), size, s.overlap, colour)
            for s in data
        ]
        weights = [source.weight for source in data]
        if recorded:
            self._sources.append(recorded)
            weights.append(sum(weights))
        self._shares = np.array(weights) / sum(weights)
        if None in self._sources and settings.compile and shutil.which("c++") is None:
            raise InputError("compiling the renderer needs g++; install it, or add --no-compile")

    def __getitem__(self, number: int) -> StarPlan | StarBatch | InputError:
        """An error is returned, since from a worker process it would arrive as a traceback."""
        settings = self.settings
        later = 2 * (number // settings.batches) >= settings.steps
        sizes = settings.later_views if later and settings.later_views else settings.views
        rng = np.random.default_rng([settings.seed, number, 1])
        source = self._sources[rng.choice(len(self._sources), p=self._shares)]
        if source is None:
            plans = StarPlans(settings.seed, settings.images, sizes, settings.tiles, settings.width)
            return plans[number]
        views = int(rng.choice(sizes))
        try:
            return stacked(
                [source.draw(rng, views) for _ in range(max(1, settings.images // views))]
            )
        except InputError as error:
            return error

    def batches(self, numbers: Sequence[int], device: torch.device) -> Batches:
        """Each also seeds torch, for its own noise and for the step that it feeds."""
        settings, renderer = self.settings, None
        if None in self._sources:
            tiles = make_tiles(settings.tiles, settings.seed, settings.textures)
            renderer = Renderer(tiles, device, settings.compile)

        def finished(number: int, drawn: StarPlan | StarBatch | InputError) -> StarBatch:
            torch.manual_seed(settings.seed * 2**32 + number)
            if isinstance(drawn, InputError):
                raise drawn
            if isinstance(drawn, StarBatch):
                return _augmented(drawn, device)
            assert renderer is not None
            return drawn.render(renderer, settings.width, settings.height, device)

        workers = 0 if device.type == "cpu" else min(4, os.cpu_count() or 1)
        loader = DataLoader(self, batch_size=None, sampler=numbers, num_workers=workers)
        return map(finished, numbers, loader)


def _augmented(batch: StarBatch, device: torch.device) -> StarBatch:
    """Half of the grey views get a worse camera's faults on top of their own."""
    moved = {name: value.to(device) for name, value in vars(batch).items() if name != "holes"}
    images = moved["images"].flatten(0, 1)
    if images.shape[1] == 1:
        spared = torch.rand(len(images), 1, 1, 1, device=device) < 0.5
        moved["images"] = images.where(spared, degrade(images)).view_as(batch.images)
    return replace(batch, **moved)
