"""Choosing where, and in which number format, the networks run."""

import logging
from dataclasses import dataclass
from pathlib import Path

import torch

from mvloma_ros.core.errors import InputError
from mvloma_ros.core.process import usable_cores

logger = logging.getLogger(__name__)

_CPU_FLAGS = Path("/proc/cpuinfo")
_TORCH_THREADS = torch.get_num_threads()
_MOST_THREADS = 8
"""A keyframe's tensors are small, and the rest of the robot needs cores too."""


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    dtype: torch.dtype
    gpu_problem: str = ""
    """Why `auto` passed a GPU over."""

    def __str__(self) -> str:
        where = str(self.device)
        if self.device.type == "cuda":
            where += f" ({torch.cuda.get_device_name(self.device)})"
        return f"{where} in {'bf16' if self.dtype == torch.bfloat16 else 'fp32'}"

    def autocast(self, enabled: bool = True) -> torch.autocast:
        """Mixed precision, if this runs in bf16."""
        mixed = enabled and self.dtype == torch.bfloat16
        return torch.autocast(self.device.type, torch.bfloat16, mixed)


def choose_runtime(device: str = "auto", precision: str = "auto") -> Runtime:
    """CUDA if a GPU works, else the CPU; bf16 only where the hardware computes in it."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    available = ["cpu", "cuda", *gpus] if torch.cuda.is_available() else ["cpu"]
    if device not in ("auto", *available):
        raise InputError(f"device '{device}' is not available; use auto, {', '.join(available)}")
    chosen = torch.device(
        ("cuda" if "cuda" in available else "cpu") if device == "auto" else device
    )
    problem = _cuda_problem(chosen) if chosen.type == "cuda" else ""
    if problem and device != "auto":
        raise InputError(f"{problem}, or set device to cpu")
    if problem:
        logger.warning("Running on the CPU: %s", problem)
        chosen = torch.device("cpu")
    if precision == "auto":
        precision = "bf16" if _has_native_bf16(chosen) else "fp32"
    if precision not in ("bf16", "fp32"):
        raise InputError(f"precision '{precision}' is unknown; use auto, bf16 or fp32")
    return Runtime(chosen, torch.bfloat16 if precision == "bf16" else torch.float32, problem)


def _has_native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    # torch's own test is private, and changes between versions.
    return _CPU_FLAGS.exists() and "avx512_bf16" in _CPU_FLAGS.read_text()


def _cuda_problem(device: torch.device) -> str:
    """torch lists a GPU that it has no kernels for, so only running some can tell."""
    try:
        square = torch.ones(1, 1, 8, 8, device=device)
        (torch.conv2d(square, square) + square @ square).sum().item()
    except RuntimeError as error:
        return (
            f"torch {torch.__version__} cannot use the GPU ({str(error).strip().splitlines()[0]}); "
            "install a build of torch that supports it"
        )
    return ""


def default_threads() -> int:
    """torch's own choice follows OMP_NUM_THREADS and leaves out hyperthreads, but not a quota."""
    return min(_TORCH_THREADS, usable_cores(), _MOST_THREADS)


def unmixed(device: torch.device) -> torch.autocast:
    """A context in which training's mixed precision is off."""
    return torch.autocast("cuda" if device.type == "cuda" else "cpu", enabled=False)


def block_elements(device: torch.device) -> int:
    """How large a temporary tensor may be: within a CPU's cache, or a small share of a GPU."""
    return 2**20 if device.type == "cpu" else 2**24


def blocks(count: int, elements: int, device: torch.device) -> list[slice]:
    """Splits `count` items, each with a temporary of `elements`, into blocks that fit."""
    step = max(1, block_elements(device) // elements)
    return [slice(start, start + step) for start in range(0, count, step)]
