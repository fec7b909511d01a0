"""How every format of a map file stores lists of arrays, and cameras."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvloma_ros.core.camera import Camera


def joined(name: str, parts: list[NDArray[Any]]) -> dict[str, NDArray[Any]]:
    lengths = np.array([len(part) for part in parts], np.int64)
    return {name: np.concatenate(parts or [np.empty(0)]), f"{name}_lengths": lengths}


def split(name: str, arrays: Mapping[str, NDArray[Any]]) -> Iterator[NDArray[Any]]:
    """Copies, so that each can be freed alone."""
    return map(np.copy, np.split(arrays[name], np.cumsum(arrays[f"{name}_lengths"]))[:-1])


def camera_of(entry: dict[str, Any]) -> Camera:
    return replace(Camera(**entry), distortion=tuple(entry["distortion"]))
