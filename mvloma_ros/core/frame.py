"""What the front end takes in."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.errors import Drop, FrameError
from mvloma_ros.core.limits import MAX_IMAGE_PIXELS
from mvloma_ros.core.pose import Array

Grey = NDArray[np.uint8]
Depth = NDArray[np.float32]
TIME_JUMP_NS = 1_000_000_000
"""A stamp this far back means that the clock has jumped. A lesser step is only a late frame."""


def check_size(width: int, height: int, what: str) -> None:
    if width * height > MAX_IMAGE_PIXELS:
        raise too_large(f"{what} ({width}x{height})")


def too_large(what: str) -> FrameError:
    limit = f"{MAX_IMAGE_PIXELS / 1e6:.0f} megapixels"
    return FrameError(Drop.TOO_LARGE, f"{what} is over the limit of {limit}; scale it down")


@dataclass(frozen=True)
class Frame:
    stamp_ns: int
    image: Grey
    """[H, W]."""
    camera: Camera
    name: str = ""
    """The image's path as its sequence lists it, if it has one."""
    frame_id: str = "camera"
    depth: Depth | None = None
    """Metres along z, covering the same view as the image. Zero or NaN where unknown."""
    colour: Callable[[], NDArray[np.uint8]] | None = None
    """Decodes the image again, as RGB [H, W, 3] if it has colour."""
    missing_depth: str = ""
    """Why it has no depth, if depth was asked for."""
    restamped: bool = False
    """Whether its stamp is its time of arrival, for want of its own."""
    cropped: bool = False
    """Whether CameraInfo says that it is a region of the calibrated image."""

    def pixels(self, in_colour: bool) -> NDArray[np.uint8]:
        return self.colour() if in_colour and self.colour else self.image

    def inverse_depths_at(self, pixels: NDArray[np.floating]) -> Array:
        """At pixels [..., 2] of the image. NaN in holes, outside the image, and without depth."""
        if self.depth is None:
            return np.full(pixels.shape[:-1], np.nan)
        height, width = self.depth.shape
        places = (pixels + 0.5) * (width / self.camera.width)
        inside = ((places >= 0) & (places < (width, height))).all(-1)
        x, y = np.moveaxis(np.where(inside[..., None], places, 0).astype(int), -1, 0)
        metres = self.depth[y, x].astype(np.float64)
        return 1 / np.where(inside & (metres > 0), metres, np.nan)

    def __post_init__(self) -> None:
        height, width = self.image.shape
        if (width, height) != (self.camera.width, self.camera.height):
            raise FrameError(
                Drop.WRONG_SIZE,
                f"{self.name or 'the image'} is {width}x{height} but the calibration is for "
                f"{self.camera.width}x{self.camera.height}; calibrate at the size in use",
            )
        if (
            self.depth is not None
            and abs(self.depth.shape[1] * height / self.depth.shape[0] - width) > 2
        ):
            raise FrameError(
                Drop.WRONG_SIZE,
                f"the depth image is {self.depth.shape[1]}x{self.depth.shape[0]}, which does not "
                f"fit the {width}x{height} image; use depth that is registered to the camera",
            )
