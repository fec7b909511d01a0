"""What the calibration files of ROS, OpenCV, Kalibr and EuRoC state, in CameraInfo's terms."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from mvloma_ros.core.errors import InputError

_KALIBR_MODELS = {
    "radtan": "plumb_bob",
    "radial-tangential": "plumb_bob",
    "equi": "equidistant",
}


@dataclass(frozen=True)
class Calibration:
    width: int
    height: int
    k: tuple[float, ...]
    p: tuple[float, ...]
    """Empty if it is not stated."""
    model: str
    d: tuple[float, ...]


def parse_calibration(content: dict[str, Any], name: str, topic: str) -> Calibration:
    """Of a camchain's cameras, the one called `name`, or else the one that `topic` shows."""
    chain = {
        key: camera
        for key, camera in content.items()
        if re.fullmatch(r"cam\d+", str(key)) and isinstance(camera, dict)
    }
    if name and name not in chain:
        raise InputError(f"it has no camera '{name}'; it names {', '.join(chain) or 'none'}")
    fields = _Fields(chain[name or _choose(chain, topic)] if chain else content)
    return _kalibr(fields) if chain or fields.has("intrinsics") else _ros_or_opencv(fields)


def _choose(chain: dict[str, dict[str, Any]], topic: str) -> str:
    topics = {name: str(camera.get("rostopic", "no topic")) for name, camera in chain.items()}
    # A transport adds to the name, as in /cam0/image_raw/compressed.
    fitting = [
        n for n, t in topics.items() if f"{topic.strip('/')}/".startswith(f"{t.strip('/')}/")
    ]
    if len(chosen := fitting or list(chain)) == 1:
        return chosen[0]
    choices = ", ".join(f":{name} ({listed})" for name, listed in topics.items())
    raise InputError(f"it has several cameras; end its path with one of {choices}")


class _Fields:
    """Keys are spelt camera_matrix, Camera_Matrix or cameraMatrix, depending on the tool."""

    def __init__(self, content: dict[str, Any]) -> None:
        self._values = {self._plain(key): value for key, value in content.items()}

    @staticmethod
    def _plain(key: Any) -> str:
        return str(key).lower().replace("_", "")

    def has(self, *keys: str) -> bool:
        return any(self._plain(key) in self._values for key in keys)

    def text(self, key: str) -> str:
        return str(self._values.get(self._plain(key)) or "")

    def numbers(self, *keys: str, count: int | None = None) -> tuple[float, ...]:
        """Under the first of `keys` that is there."""
        key = next(filter(self.has, keys), None)
        if key is None:
            raise InputError(f"it has no '{keys[0]}'; give a ROS, OpenCV or Kalibr calibration")
        value = self._values[self._plain(key)]
        try:
            numbers = np.array(value.get("data") if isinstance(value, dict) else value, float)
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"'{key}' must hold numbers ({error})") from error
        if not np.isfinite(numbers).all():
            raise InputError(f"'{key}' has a number that is missing or not finite")
        if count not in (None, numbers.size):
            raise InputError(f"'{key}' has {numbers.size} numbers, not {count}")
        return tuple(numbers.ravel().tolist())

    def size(self) -> tuple[int, int]:
        pairs = "resolution", "image_size", "camera_resolution"
        if self.has(*pairs):
            width, height = self.numbers(*pairs, count=2)
        else:
            (width,), (height,) = (self.numbers(f"image_{n}", count=1) for n in ("width", "height"))
        return int(width), int(height)

    def distortion(self) -> tuple[float, ...]:
        return self.numbers("distortion_coefficients", "distortion_coeffs", "dist_coeffs", "D")


def _ros_or_opencv(fields: _Fields) -> Calibration:
    size, k, d = fields.size(), fields.numbers("camera_matrix", "K", count=9), fields.distortion()
    if any(k[6:8]):
        raise InputError("'camera_matrix' is transposed; its last row must be 0, 0, 1")
    p = fields.numbers("projection_matrix", count=12) if fields.has("projection_matrix") else ()
    fisheye = "equidistant" if fields.text("fisheye_model") else ""
    return Calibration(*size, k, p, fields.text("distortion_model") or fisheye, d)


def _kalibr(fields: _Fields) -> Calibration:
    if (lens := fields.text("camera_model")) != "pinhole":
        raise InputError(f"camera_model '{lens}' is not supported; calibrate it as pinhole")
    fx, fy, cx, cy = fields.numbers("intrinsics", count=4)
    model = fields.text("distortion_model")
    d = () if model == "none" else fields.distortion()
    k = fx, 0, cx, 0, fy, cy, 0, 0, 1
    return Calibration(*fields.size(), k, (), _KALIBR_MODELS.get(model, model), d)
