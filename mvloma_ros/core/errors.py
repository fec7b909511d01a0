"""The exceptions that users are meant to read."""

from enum import Enum


class InputError(ValueError):
    """Something the user gave is unusable. The message is one line and names the cause or fix."""


class Drop(str, Enum):
    """Why a frame was not used."""

    DAMAGED = "damaged"
    """Truncated, corrupt, empty, or in an encoding that is not supported."""
    TOO_LARGE = "too_large"
    UNCALIBRATED = "uncalibrated"
    """Its calibration is missing or empty, or cannot be true."""
    NO_DEPTH = "no_depth"
    """Depth was asked for, and no image has had any yet."""
    DEPTH_UNIT = "depth_unit"
    WRONG_SIZE = "wrong_size"
    """It does not fit the calibration, the depth image or the mask."""
    OUT_OF_ORDER = "out_of_order"
    PASSED_OVER = "passed_over"
    """A newer frame came before its turn."""
    STARTING = "starting"
    """It came before the first CameraInfo or depth image, as the topics were connecting."""
    PAUSED = "paused"
    ERROR = "error"
    """An exception that was not foreseen."""


class FrameError(InputError):
    """One frame is unusable. The next may be fine."""

    def __init__(self, cause: Drop, message: str) -> None:
        super().__init__(message)
        self.cause = cause

    def __reduce__(self) -> tuple[type, tuple[Drop, str]]:
        return type(self), (self.cause, str(self))


class MissingInput(FrameError):
    """The frame's calibration or depth has not come. At a live start it may be on its way."""
