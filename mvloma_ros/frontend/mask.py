"""The part of the view that shows the world, and not the robot."""

from pathlib import Path

import cv2
import numpy as np

from mvloma_ros.core.errors import Drop, FrameError, InputError
from mvloma_ros.core.frame import Grey
from mvloma_ros.io.images.decoding import read_image

_SHAPE_TOLERANCE = 0.02
"""Of the aspect ratio. It allows for rounding, and not for another camera's mask."""


class ViewMask:
    def __init__(self, path: Path) -> None:
        picture = read_image(path)
        if not picture.any():
            raise InputError(f"the mask {path} is all black; make it white where the world shows")
        self._given = self._fitted = (picture > picture.max() // 2).astype(np.uint8)
        self._path = path

    def fitted(self, image: Grey) -> Grey:
        """At the image's size: 1 where keypoints may lie."""
        (height, width), (rows, columns) = image.shape, self._given.shape
        if abs(width * rows / (height * columns) - 1) > _SHAPE_TOLERANCE:
            raise FrameError(
                Drop.WRONG_SIZE,
                f"the mask {self._path} is {columns}x{rows}, which does not fit the "
                f"{width}x{height} image; draw it over an image of this camera",
            )
        if self._fitted.shape != image.shape:
            resized = cv2.resize(
                self._given, (width, height), interpolation=cv2.INTER_NEAREST_EXACT
            )
            self._fitted = np.asarray(resized, np.uint8)
        return self._fitted
