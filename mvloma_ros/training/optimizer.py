"""Muon for the weight matrices and AdamW for the rest, or AdamW for all."""

from typing import Any

import torch
from torch import Tensor

from mvloma_ros.core.errors import InputError
from mvloma_ros.core.settings import TrainingSettings
from mvloma_ros.networks.network import Network


class Optimizer:
    def __init__(self, network: Network, settings: TrainingSettings) -> None:
        if settings.optimizer == "muon" and not hasattr(torch.optim, "Muon"):
            raise InputError(
                f"Muon needs torch 2.9, not {torch.__version__}; use --optimizer adamw"
            )
        by_rate: dict[float, list[Tensor]] = {}
        for name, parameter in network.named_parameters():
            own = settings.head_learning_rate if name.startswith("extractor.") else None
            if parameter.requires_grad:
                by_rate.setdefault(own or settings.learning_rate, []).append(parameter)
        # Muon takes only 2D tensors, so it updates flat views of the convolution kernels.
        self._views: list[tuple[Tensor, Tensor]] = []
        self._parts: list[tuple[float, torch.optim.Optimizer]] = []
        for rate, parameters in by_rate.items():
            matrices = [p for p in parameters if _is_matrix(p)]
            if settings.optimizer == "muon":
                views = [matrix.detach().view(len(matrix), -1) for matrix in matrices]
                self._views += zip(matrices, views, strict=True)
                main: torch.optim.Optimizer = torch.optim.Muon(
                    views, weight_decay=0.03, adjust_lr_fn="match_rms_adamw"
                )
            else:
                main = torch.optim.AdamW(matrices)
            others = [p for p in parameters if not _is_matrix(p)]
            rest = torch.optim.AdamW(others, weight_decay=0.0, betas=(0.9, 0.99))
            self._parts += (rate, main), (rate, rest)

    def step(self, share: float) -> None:
        """At this share of the peak learning rates."""
        for matrix, view in self._views:
            view.grad = None if matrix.grad is None else matrix.grad.reshape(view.shape)
        for rate, part in self._parts:
            part.param_groups[0]["lr"] = share * rate
            part.step()

    def state_dict(self) -> list[dict[str, Any]]:
        return [part.state_dict() for _, part in self._parts]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for (_, part), state in zip(self._parts, states, strict=True):
            part.load_state_dict(state)


def _is_matrix(parameter: Tensor) -> bool:
    return parameter.ndim > 1 and len(parameter) > 2
