"""From 16-bit samples to 8-bit pictures, steadily from frame to frame."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

# Enough samples for a 1% tail. A smaller image is taken whole.
_SAMPLED_SIDE = 96
# The share of the way to a frame's own levels that a stream moves: a second or so at video rate.
_GLIDE = 0.05
# Past this ratio of spans, gliding would leave too few grey levels for too long.
_JUMP = 3.0
# A count is never stretched over several grey levels, or a covered lens's noise would look sharp.
_MIN_SPAN = 255.0
_SATURATED = 65000


@dataclass(frozen=True)
class Levels:
    """The samples that become black and white."""

    black: float = 0.0
    white: float = 255.0

    @classmethod
    def of(cls, samples: NDArray[Any]) -> "Levels":
        """Stuck pixels and a small hot object count for nothing.

        An ordinary sensor starts at zero and fills a whole number of bits, often only 10 or 12. A
        thermal one gives a narrow band far above zero, which is stretched.
        """
        if samples.dtype == np.uint8:
            return cls()
        if step := min(samples.shape[:2]) // _SAMPLED_SIDE:
            samples = cv2.medianBlur(np.ascontiguousarray(samples[::step, ::step]), 3)
        least, low, high, most = np.quantile(samples, [0.002, 0.1, 0.9, 0.998]).tolist()
        reach = max(high - low, _MIN_SPAN)
        black, white = max(least, low - reach), min(most, high + reach)
        if black < white / 3 or white > _SATURATED:
            return cls(0.0, max(_MIN_SPAN, 2.0 ** int(most).bit_length() - 1))
        return cls(black, max(white, black + _MIN_SPAN))

    def towards(self, other: "Levels") -> "Levels":
        spans = self.white - self.black, other.white - other.black
        shared = min(self.white, other.white) - max(self.black, other.black)
        if shared < max(spans) / _JUMP:
            return other
        return Levels(
            self.black + _GLIDE * (other.black - self.black),
            self.white + _GLIDE * (other.white - self.white),
        )


def to_picture(
    samples: NDArray[Any], colour: bool = False, levels: Levels | None = None
) -> NDArray[np.uint8]:
    """Grey or RGB, from grey or BGR of 8 or 16 bits. By default at the image's own `levels`."""
    levels = levels or Levels.of(samples)
    if samples.ndim == 3:
        samples = cv2.cvtColor(samples, cv2.COLOR_BGR2RGB if colour else cv2.COLOR_BGR2GRAY)
    if samples.dtype != np.uint8:
        gain = 255 / (levels.white - levels.black)
        samples = cv2.addWeighted(samples, gain, samples, 0, -gain * levels.black, dtype=cv2.CV_8U)
    return np.asarray(samples, np.uint8)
