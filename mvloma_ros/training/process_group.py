"""The processes that torchrun started, or this one alone."""

import os
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as distributed
from torch import Tensor

from mvloma_ros.core.errors import InputError
from mvloma_ros.core.settings import TrainingSettings
from mvloma_ros.networks.runtime import choose_runtime


class ProcessGroup:
    def __init__(self, settings: TrainingSettings) -> None:
        self.size, self.rank = int(os.getenv("WORLD_SIZE", "1")), int(os.getenv("RANK", "0"))
        self.leads = self.rank == 0
        if settings.batches % self.size:
            raise InputError(
                f"{self.size} processes cannot share batches={settings.batches}; "
                f"give --batches a multiple of {self.size}"
            )
        self.runtime = choose_runtime(settings.device, settings.precision)
        if self.size > 1:
            on_gpu = self.runtime.device.type == "cuda"
            if on_gpu:
                self.runtime = choose_runtime(
                    f"cuda:{os.environ['LOCAL_RANK']}", settings.precision
                )
                torch.cuda.set_device(self.runtime.device)
            distributed.init_process_group("nccl" if on_gpu else "gloo")

    def add_up(self, tensors: Sequence[Tensor]) -> None:
        """Replace each fp32 tensor by its sum over the processes."""
        if self.size > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors])
            distributed.all_reduce(flat)
            for tensor, part in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
                tensor.copy_(part.view(tensor.shape))

    def leaders(self, value: Any) -> Any:
        """The first process's `value`."""
        box = [value]
        if self.size > 1:
            distributed.broadcast_object_list(box)
        return box[0]

    def part(self) -> None:
        if self.size > 1:
            distributed.destroy_process_group()
