"""What the lens that the map has refined says of the calibration."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mvloma_ros.checks.findings import Finding, warning
from mvloma_ros.core.camera import Camera

_WRONG_SHIFT = 0.006
"""As a share of the diagonal: what a focal length that is 2% off does."""
_GRID = np.linspace(0.05, 0.95, 10)


@dataclass(frozen=True)
class LensCorrection:
    given: Camera
    refined: Camera

    @property
    def focal_percent(self) -> float:
        return 100 * (self.refined.fx / self.given.fx - 1)

    @property
    def shift(self) -> float:
        """The root mean square, over the image, of how far it moves a ray's pixel.

        What all pixels share is left out, since it only turns the camera a little.
        """
        pixels = np.stack(np.meshgrid(_GRID * self.given.width, _GRID * self.given.height), -1)
        pixels, rays = pixels.reshape(-1, 2), self.given.rays(pixels)
        return float(np.nanvar(self.refined.project(rays) - pixels, axis=0).sum() ** 0.5)

    def findings(self) -> list[Finding]:
        if self.shift < _WRONG_SHIFT * np.hypot(self.given.width, self.given.height):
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
            "shift_pixels": self.shift,
            "calibration_is_wrong": bool(self.findings()),
            **{name: getattr(lens, name) for name in ("fx", "fy", "cx", "cy", "distortion")},
        }
