"""What the lens that the map has refined says of the calibration."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mvloma_ros.checks.findings import Finding, warning
from mvloma_ros.core.camera import Camera
from mvloma_ros.core.map import Map

_WRONG_SHIFT = 0.006
"""As a share of the diagonal: what a focal length that is 2% off does."""
_SIGMAS, _RADIUS = 2.0, 12**-0.5
"""A shift is no evidence if the focal length's own uncertainty covers it. The second is the pixels'
root mean square distance from the middle, in diagonals."""
_GRID = np.linspace(0.05, 0.95, 10)


@dataclass(frozen=True)
class LensCorrection:
    given: Camera
    refined: Camera
    focal_sigma: float = 0.0

    @classmethod
    def of(cls, atlas: Map, camera: Camera) -> "LensCorrection":
        return cls(camera, atlas.lenses.get(camera, camera), atlas.focal_sigmas.get(camera, 0.0))

    @property
    def focal_percent(self) -> float:
        return 100 * (self.refined.fx / self.given.fx - 1)

    @property
    def shift(self) -> float:
        """The root mean square, over the image, of how far it moves a ray's pixel.

        What all pixels share is left out, since it only turns the camera a little.
        """
        grid = np.stack(np.meshgrid(_GRID * self.given.width, _GRID * self.given.height), -1)
        pixels, rays = grid.reshape(-1, 2), self.given.rays(grid)
        return float(np.nanvar(self.refined.project(rays) - pixels, axis=0).sum() ** 0.5)

    def findings(self) -> list[Finding]:
        least = max(_WRONG_SHIFT, _SIGMAS * _RADIUS * self.focal_sigma)
        if self.shift < least * np.hypot(self.given.width, self.given.height):
            return []
        cause = (
            f"the map fits a lens that differs from it by {self.shift:.0f} pixels, with a focal "
            f"length of {self.refined.fx:.1f} instead of {self.given.fx:.1f}"
        )
        return [
            warning(
                "calibration",
                f"{cause}; the map uses that lens, but edges do not, so calibrate the camera again",
            )
        ]

    def summary(self) -> dict[str, Any]:
        lens = self.refined
        return {
            "focal_change_percent": self.focal_percent,
            "focal_sigma_percent": 100 * self.focal_sigma,
            "shift_pixels": self.shift,
            "calibration_is_wrong": bool(self.findings()),
            **{name: getattr(lens, name) for name in ("fx", "fy", "cx", "cy", "distortion")},
        }
