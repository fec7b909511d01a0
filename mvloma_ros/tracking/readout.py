"""Learning how much of a rolling shutter the camera has, to know what to expect of each frame."""

import numpy as np

from mvloma_ros.core.pose import Array
from mvloma_ros.geometry.resection import Resection

_SPREAD = 0.012
"""Seconds for one focal length of rows. Common sensors lie within three times this of zero."""
_MIN_SPREAD = 0.001
"""So that it can still learn otherwise."""
_EVIDENCE = 1.0
"""What those two are worth, in frames at one radian a second."""
_MEMORY = 300.0
"""In the same unit."""
_SLOWING = 0.7
"""A camera that turns round within a frame has no mean speed, and moves all the same."""


class Readout:
    """A frame's shutter is its speed times `seconds`, give or take its speed times a spread."""

    def __init__(self) -> None:
        self.seconds, self._variance = 0.0, _SPREAD**2
        self._evidence, self._speed = _EVIDENCE, 0.0

    def expected(self, velocity: Array, depth: float) -> tuple[Array, Array]:
        """The shutter [6] at that velocity [6], and its sigmas."""
        sigma = self._variance**0.5 * self._pace(velocity, depth) + 1e-6
        return self.seconds * velocity, np.array([sigma * depth / 2] * 3 + [sigma] * 3)

    def learn(self, fit: Resection, velocity: Array, depth: float) -> None:
        """One step of online expectation-maximisation, on the rotations."""
        self._speed = speed = self._pace(velocity, depth)
        self._evidence = min(self._evidence + speed**2, _MEMORY)
        rate = min(1 / self._evidence, 0.2 / (speed**2 + 1e-9))
        gap = fit.view.shutter[3:] - self.seconds * velocity[3:]
        self.seconds += rate * float(gap @ velocity[3:])
        # A spread far below its evidence changes slowly, so it forgets sooner.
        rate = min(10 * rate, 0.2 / (speed**2 + 1e-9))
        squared = float(gap @ gap + fit.covariance.diagonal()[9:].sum()) / 3
        self._variance += rate * (squared - speed**2 * self._variance)
        self._variance = min(max(self._variance, _MIN_SPREAD**2), (3 * _SPREAD) ** 2)

    def _pace(self, velocity: Array, depth: float) -> float:
        shift, rotation = velocity[:3] / depth, velocity[3:]
        return max(float(shift @ shift + rotation @ rotation) ** 0.5, _SLOWING * self._speed)
