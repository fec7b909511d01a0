"""What a tracker tells the matcher after each frame."""

from dataclasses import dataclass

from mvloma_ros.core.frame import Grey


@dataclass(frozen=True)
class KeyframeRequest:
    stamp_ns: int
    """Of the frame that it has just tracked."""
    since_ns: int
    """It wants a keyframe that is no older than this."""
    progress: float = 0.0
    """How far the camera has come towards the next request, from 0 to 1."""
    sure: bool = True
    """If not, the matcher chooses its keyframes itself."""
    moving: Grey | None = None
    """A coarse grid over the image: 1 where things move in the world."""
