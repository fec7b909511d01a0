"""A star drawn as one picture: the centre in the middle, its neighbours around it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from mvloma_ros.core.frame import Grey
from mvloma_ros.core.star import Star

_CELL_WIDTH = 400
_GAP = 6
_LINES = 25
# Column and row of each neighbour, clockwise from the left, and its colour (blue, green, red).
_PLACES = ((0, 1), (0, 0), (1, 0), (2, 0), (2, 1), (2, 2), (1, 2), (0, 2))
_COLOURS = (
    (0, 159, 230),
    (233, 180, 86),
    (115, 200, 0),
    (66, 228, 240),
    (255, 130, 40),
    (40, 94, 240),
    (200, 121, 235),
    (190, 235, 150),
)


@dataclass(frozen=True)
class Spoke:
    """One neighbour and its inliers, [M, 2] pixels on each side."""

    image: Grey
    center_pixels: NDArray[np.float32]
    neighbor_pixels: NDArray[np.float32]
    status: str


@dataclass(frozen=True)
class StarPicture:
    keyframe_id: int
    center: Grey
    spokes: Sequence[Spoke]

    @classmethod
    def of(cls, star: Star) -> "StarPicture":
        spokes = [
            Spoke(
                frame.image,
                edge.matches.center_pixels[edge.estimate.inliers],
                edge.matches.neighbor_pixels[edge.estimate.inliers],
                edge.estimate.status.value,
            )
            for edge, frame in zip(star.edges[: len(_PLACES)], star.frames[1:], strict=False)
        ]
        return cls(star.center.key.id, star.frames[0].image, spokes)

    def jpeg(self) -> bytes:
        return cv2.imencode(".jpg", self.drawn(), [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()

    def drawn(self) -> NDArray[np.uint8]:
        """BGR. Every inlier is a dot, and a few have lines. Up to eight neighbours show."""
        height = round(_CELL_WIDTH * self.center.shape[0] / self.center.shape[1])
        cell = np.array([_CELL_WIDTH, height])
        canvas = np.full((3 * height + 2 * _GAP, 3 * _CELL_WIDTH + 2 * _GAP, 3), 255, np.uint8)

        def onto(
            place: tuple[int, int], image: Grey, pixels: NDArray[np.float32]
        ) -> list[list[int]]:
            return (place * (cell + _GAP) + pixels * cell / image.shape[::-1]).astype(int).tolist()

        spokes = list(zip(_PLACES, _COLOURS, self.spokes, strict=False))
        panels = [((1, 1), self.center, f"keyframe {self.keyframe_id}")]
        panels += [
            (at, s.image, f"{s.status}, {len(s.center_pixels)} inliers") for at, _, s in spokes
        ]
        for place, image, label in panels:
            x, y = np.multiply(place, cell + _GAP).tolist()
            small = cv2.resize(image, cell.tolist(), interpolation=cv2.INTER_AREA)
            canvas[y : y + height, x : x + _CELL_WIDTH] = small[..., None]
            canvas[y : y + 24, x : x + 11 * len(label)] //= 4
            cv2.putText(canvas, label, (x + 5, y + 17), 0, 0.55, (255, 255, 255), 1, cv2.LINE_AA)
        for place, colour, spoke in spokes:
            starts = onto((1, 1), self.center, spoke.center_pixels)
            ends = onto(place, spoke.image, spoke.neighbor_pixels)
            for index, (start, end) in enumerate(zip(starts, ends, strict=True)):
                cv2.circle(canvas, start, 1, colour, -1, cv2.LINE_AA)
                cv2.circle(canvas, end, 1, colour, -1, cv2.LINE_AA)
                if index % (len(starts) // _LINES + 1) == 0:
                    cv2.line(canvas, start, end, colour, 1, cv2.LINE_AA)
        return canvas
