"""A frame as the tracker sees it: three sizes of the image, its optical flow and its corners."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.frame import Grey
from mvloma_ros.core.pose import Array, Mask

_MOST_PIXELS = 600_000
"""A larger image is halved. That keeps VGA and a car's wide camera whole, and bounds the time."""
_CELLS = 130
"""Each holds one point. More add time, and little accuracy."""
_FLOW_WINDOW, _FLOW_LEVELS = (9, 9), 3
"""At half size, they reach some 80 pixels from the guess."""
_FLOW_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 6, 0.1)
_MIN_CORNER = 2.5e-5
"""The smaller eigenvalue, as OpenCV scales it. A sensor's noise alone stays below this."""


@dataclass(frozen=True)
class Grid:
    """Equal cells over an image."""

    columns: int
    rows: int
    cell: tuple[int, int]
    """Width and height in pixels. Both are even."""

    @classmethod
    def of(cls, width: int, height: int) -> "Grid":
        side = max((width * height / _CELLS) ** 0.5, 8)
        columns, rows = (max(1, round(length / side)) for length in (width, height))
        return cls(
            columns, rows, (max(width // columns // 2, 1) * 2, max(height // rows // 2, 1) * 2)
        )

    def __len__(self) -> int:
        return self.rows * self.columns

    def cells(self, pixels: Array) -> NDArray[np.intp]:
        """Numbered row by row."""
        x, y = (pixels / self.cell).astype(np.intp).T
        return np.asarray(y.clip(0, self.rows - 1) * self.columns + x.clip(0, self.columns - 1))


class Pyramid:
    """Pixels are those of `levels[0]`, which are `shrink` of the frame's."""

    def __init__(self, image: Grey, mask: Grey | None = None) -> None:
        self.shrink = 1
        while image.size > _MOST_PIXELS:
            image, self.shrink = np.asarray(cv2.pyrDown(image), np.uint8), 2 * self.shrink
        half = np.asarray(cv2.pyrDown(image), np.uint8)
        smooth = np.asarray(cv2.GaussianBlur(image, (3, 3), 0), np.uint8)
        self.levels = smooth, half, np.asarray(cv2.pyrDown(half), np.uint8)
        self.grid, self._mask = Grid.of(*image.shape[::-1]), mask

    def lens(self, camera: Camera) -> Camera:
        """The frame's `camera`, for these pixels."""
        (height, width), by = self.levels[0].shape, self.shrink
        terms = {name: getattr(camera, name) / by for name in ("fx", "fy", "cx", "cy")}
        return replace(camera, width=width, height=height, **terms)

    @cached_property
    def _even(self) -> Grey:
        """At half size and without exposure, which optical flow would take for motion."""
        mean, deviation = (float(value[0, 0]) for value in cv2.meanStdDev(self.levels[2]))
        gain, half = 45 / max(deviation, 5), self.levels[1]
        around = cv2.blur(half, (41, 41))
        return np.asarray(
            cv2.addWeighted(half, gain, around, -0.8 * gain, 128 - 0.2 * gain * mean), np.uint8
        )

    def flow(self, later: "Pyramid", pixels: Array, guesses: Array) -> Array:
        """Where `pixels` are in the `later` image, to within a pixel or so."""
        found, _, _ = cv2.calcOpticalFlowPyrLK(
            self._even,
            later._even,
            (pixels / 2).astype(np.float32),
            (guesses / 2).astype(np.float32),
            winSize=_FLOW_WINDOW,
            maxLevel=_FLOW_LEVELS,
            criteria=_FLOW_STOP,
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )
        return 2 * np.asarray(found, np.float64).reshape(-1, 2)

    def shift(self, later: "Pyramid") -> Array:
        """[2]: how far the image as a whole has moved, up to half of its size."""
        first, second = (
            cv2.pyrDown(cv2.pyrDown(p._even)).astype(np.float32) for p in (self, later)
        )
        window = cv2.createHanningWindow(first.shape[::-1], cv2.CV_32F) ** 0.5
        return 8 * np.array(cv2.phaseCorrelate(first - 128, second - 128, window)[0])

    def corners(self, wanted: Mask, margin: int) -> Array:
        """[N, 2]: the best of each `wanted` cell that has one, `margin` pixels from the border."""
        half, grid, edge = self.levels[1], self.grid, (margin + 1) // 2
        strengths = np.asarray(cv2.cornerMinEigenVal(half, 5), np.float32)
        strengths[:edge] = strengths[-edge:] = strengths[:, :edge] = strengths[:, -edge:] = 0
        if self._mask is not None:
            shown = cv2.resize(self._mask, half.shape[::-1], interpolation=cv2.INTER_NEAREST)
            strengths *= cv2.erode(shown, np.ones((2 * edge + 1,) * 2)) > 0
        width, height = (side // 2 for side in grid.cell)
        cells = strengths[: grid.rows * height, : grid.columns * width]
        rows, columns = np.divmod(np.flatnonzero(wanted), grid.columns)
        cells = cells.reshape(grid.rows, height, grid.columns, width)[rows, :, columns]
        cells = cells.reshape(len(rows), height * width)
        y, x = np.divmod(cells.argmax(1), width)
        pixels = 2.0 * np.column_stack([columns * width + x, rows * height + y])
        return np.asarray(pixels[cells.max(1) > _MIN_CORNER])
