"""Choosing where, and in which number format, the networks run."""

import ctypes
import os
import platform
from dataclasses import dataclass

import torch

from mvloma_ros.errors import InputError


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    dtype: torch.dtype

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
    """CUDA if there is one, else the CPU; bf16 only where the hardware computes in it."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    available = ["cpu", "cuda", *gpus] if torch.cuda.is_available() else ["cpu"]
    if device == "auto":
        device = "cuda" if "cuda" in available else "cpu"
    if device not in available:
        raise InputError(f"device '{device}' is not available; use auto, {', '.join(available)}")
    chosen = torch.device(device)
    if precision == "auto":
        precision = "bf16" if _has_native_bf16(chosen) else "fp32"
    if precision not in ("bf16", "fp32"):
        raise InputError(f"precision '{precision}' is unknown; use auto, bf16 or fp32")
    return Runtime(chosen, torch.bfloat16 if precision == "bf16" else torch.float32)


def _has_native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return bool(torch.cpu._is_avx512_bf16_supported())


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


def limit_kernel_caches() -> None:
    """oneDNN and torch each keep the kernels of the last 1024 tensor shapes, which can come to a
    gigabyte. They read these limits when they first compile one."""
    for name in "ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY":
        os.environ.setdefault(name, "256")


def keep_freed_memory() -> None:
    """Ask glibc to reuse freed tensors' pages. By default it returns them to the system, and
    every keyframe then pays to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for option, mebibytes in (trim_threshold, 256), (top_pad, 64), (mmap_threshold, 32):
            ctypes.CDLL(None).mallopt(option, mebibytes * 2**20)
