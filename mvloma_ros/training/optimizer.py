"""Muon for the weight matrices and AdamW for the rest."""

from typing import Any

import torch
from torch import nn

from mvloma_ros.errors import InputError


class Optimizer:
    def __init__(self, network: nn.Module) -> None:
        if not hasattr(torch.optim, "Muon"):
            raise InputError(f"training needs torch 2.9 or later, not {torch.__version__}")
        self._matrices: list[nn.Parameter] = []
        others: list[nn.Parameter] = []
        for parameter in network.parameters():
            is_matrix = parameter.ndim > 1 and len(parameter) > 2
            (self._matrices if is_matrix else others).append(parameter)
        # Muon takes only 2D tensors, so it updates flat views of the convolution kernels.
        self._views = [matrix.detach().view(len(matrix), -1) for matrix in self._matrices]
        self._parts = (
            torch.optim.Muon(self._views, weight_decay=0.03, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(others, weight_decay=0.0, betas=(0.9, 0.99)),
        )

    def step(self, learning_rate: float) -> None:
        for matrix, view in zip(self._matrices, self._views, strict=True):
            view.grad = None if matrix.grad is None else matrix.grad.reshape(view.shape)
        for part in self._parts:
            part.param_groups[0]["lr"] = learning_rate
            part.step()

    def state_dict(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in self._parts]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for part, state in zip(self._parts, states, strict=True):
            part.load_state_dict(state)
