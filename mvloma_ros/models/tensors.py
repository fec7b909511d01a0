"""Reading, renaming and loading named tensors."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from mvloma_ros.core.errors import InputError

Tensors = dict[str, Tensor]


def read_tensors(path: Path) -> Tensors:
    """From a safetensors or a torch file. No pickled code runs."""
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        return {**torch.load(path, "cpu", weights_only=True)}
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except Exception as error:
        raise InputError(f"{path} is not a whole file of plain tensors") from error


def under(tensors: Tensors, prefix: str) -> Tensors:
    """Those whose names start with `prefix`, without it."""
    return {n.removeprefix(prefix): value for n, value in tensors.items() if n.startswith(prefix)}


def renamed(tensors: Tensors, rules: Iterable[tuple[str, str | None]]) -> Tensors:
    """Apply each regular expression and its replacement in turn. None drops what it matches."""
    for pattern, replacement in rules:
        tensors = {
            re.sub(pattern, replacement or "", name): value
            for name, value in tensors.items()
            if replacement is not None or not re.search(pattern, name)
        }
    return tensors


@contextmanager
def fitting(path: Path, what: str) -> Iterator[None]:
    """Turns a missing, spare or misshapen tensor into one line."""
    try:
        yield
    except (KeyError, RuntimeError) as error:
        cause = str(error).splitlines()[:2][-1].strip()[:160]
        raise InputError(f"{path} does not hold {what} ({cause})") from error
