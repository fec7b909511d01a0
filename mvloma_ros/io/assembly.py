"""Joining image, CameraInfo and depth messages into frames, the same way live and in replay."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any

from mvloma_ros.errors import Drop, FrameError
from mvloma_ros.frame import Frame
from mvloma_ros.geometry.camera import Camera
from mvloma_ros.io.calibration import camera_from_info
from mvloma_ros.io.images import frame_from_messages, stamp_ns
from mvloma_ros.io.pairing import DepthPairing
from mvloma_ros.io.recording import Entry

# CameraInfo is small, so it can run well ahead of its images.
_INFOS_KEPT = 64


class FrameAssembler:
    """Takes messages of rclpy or rosbags. Each image comes out once, in order, not yet decoded.

    An image gets the CameraInfo of its own stamp, or else the latest. If the last image had its
    own, or none has come yet, it waits for one, but only until the next image. A given `camera`
    replaces CameraInfo. Call it from one thread; entries may be loaded on any.
    """

    def __init__(self, rectified: bool, camera: Camera | None = None, depth: bool = False) -> None:
        self._rectified, self._camera, self._depth = rectified, camera, depth
        self._infos: deque[Any] = deque(maxlen=_INFOS_KEPT)
        self._held: Any = None
        self._last_stamp_ns: int | None = None
        self._pairing: DepthPairing[tuple[Any, Any], Any] = DepthPairing()

    @property
    def waiting(self) -> int:
        """How many images are held back."""
        return (self._held is not None) + self._pairing.waiting

    def add_info(self, message: Any) -> None:
        self._infos.append(message)
        self._release()

    def add_image(self, message: Any) -> None:
        self._release(force=True)
        self._held = message
        self._release(force=self._camera is not None)

    def add_depth(self, message: Any) -> None:
        if self._depth:
            self._pairing.add_depth(stamp_ns(message), message)

    def ready(self, flush: bool = False) -> Iterator[Entry]:
        """The images that need wait no longer. `flush` ends all waiting."""
        if flush:
            self._release(force=True)
        for (image, info), depth in self._pairing.ready(flush or not self._depth):
            yield Entry(stamp_ns(image), "", partial(self._load, image, info, depth))

    def _release(self, force: bool = False) -> None:
        """Passes the held image on, if its calibration is settled."""
        if self._held is None:
            return
        stamp = stamp_ns(self._held)
        places = {stamp_ns(info): place for place, info in enumerate(self._infos)}
        if stamp in places:
            # Older ones must go, or they would match again after time jumps back.
            for _ in range(places[stamp]):
                self._infos.popleft()
            info = self._infos[0]
        elif force or (places and self._last_stamp_ns not in places):
            info = self._infos[-1] if places else None
        else:
            return
        self._pairing.add_image(stamp, (self._held, info))
        self._held, self._last_stamp_ns = None, stamp

    def _load(self, image: Any, info: Any, depth: Any) -> Frame:
        if self._camera is None and info is None:
            raise FrameError(
                Drop.UNCALIBRATED, "the camera is uncalibrated: no CameraInfo has come"
            )
        camera = self._camera or camera_from_info(info, self._rectified)
        return frame_from_messages(image, camera, depth)
