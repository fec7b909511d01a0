"""Joining image, CameraInfo and depth messages into frames, the same way live and in replay."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.errors import Drop, MissingInput
from mvloma_ros.core.frame import Frame
from mvloma_ros.io.calibration.cameras import camera_from_info
from mvloma_ros.io.images.decoding import decode_depth, stamp_ns
from mvloma_ros.io.recordings.decoder import FrameDecoder
from mvloma_ros.io.recordings.pairing import DepthPairing, Pair
from mvloma_ros.io.recordings.recording import Entry
from mvloma_ros.io.recordings.restamping import Arrival, Restamper

# CameraInfo is small, so it can run well ahead of its images.
_INFOS_KEPT = 64


class FrameAssembler:
    """Takes messages of rclpy or rosbags. Each image comes out once, in order, not yet decoded.

    An image gets the CameraInfo of its own stamp, or else the latest. If the last image had its
    own, or none has come yet, it waits for one, but only until the next image. A given `camera`
    replaces CameraInfo. Call it from one thread; entries may be loaded on any.
    """

    def __init__(
        self,
        rectified: bool,
        camera: Camera | None = None,
        depth: bool = False,
        depth_scale: float = 0.0,
    ) -> None:
        self._rectified, self._camera = rectified, camera
        self._depth, self._depth_scale = depth, depth_scale
        self._infos: deque[Any] = deque(maxlen=_INFOS_KEPT)
        self._held: Arrival | None = None
        self._last_stamp_ns: int | None = None
        self._restamper, self._decoder = Restamper(), FrameDecoder()
        self._pairing: DepthPairing[tuple[Arrival, Any], Any] = DepthPairing(depth)

    @property
    def waiting(self) -> int:
        """How many images are held back."""
        return self._restamper.waiting + (self._held is not None) + self._pairing.waiting

    def add_info(self, message: Any) -> None:
        self._infos.append(message)
        self._release()

    def add_image(self, message: Any, received_ns: int) -> None:
        self._take(self._restamper.add(Arrival(message, True, stamp_ns(message), received_ns)))

    def add_depth(self, message: Any, received_ns: int) -> None:
        if self._depth:
            self._take(self._restamper.add(Arrival(message, False, stamp_ns(message), received_ns)))

    def ready(self, flush: bool = False) -> Iterator[Entry]:
        """The images that need wait no longer. `flush` ends all waiting."""
        if flush:
            self._take(self._restamper.flush())
            self._release(force=True)
        for pair in self._pairing.ready(flush):
            yield Entry(pair.image[0].stamp_ns, "", partial(self._load, pair))

    def _take(self, arrivals: Iterable[Arrival]) -> None:
        for arrival in arrivals:
            if arrival.is_image:
                self._release(force=True)
                self._held = arrival
                self._release(force=self._camera is not None)
            else:
                self._pairing.add_depth(arrival.stamp_ns, arrival.message)

    def _release(self, force: bool = False) -> None:
        """Passes the held image on, if its calibration is settled."""
        if self._held is None:
            return
        stamp = stamp_ns(self._held.message)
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
        self._pairing.add_image(self._held.stamp_ns, (self._held, info))
        self._held, self._last_stamp_ns = None, stamp

    def _load(self, pair: Pair[tuple[Arrival, Any], Any]) -> Frame:
        image, info = pair.image
        if self._camera is None and info is None:
            raise MissingInput(
                Drop.UNCALIBRATED, "the camera is uncalibrated: no CameraInfo has come"
            )
        camera = self._camera or camera_from_info(info, self._rectified)
        depth = None if pair.depth is None else decode_depth(pair.depth, self._depth_scale)
        return replace(
            self._decoder.from_message(image.stamp_ns, image.message, camera, depth),
            missing_depth=pair.problem,
            restamped=image.restamped,
            cropped=self._camera is None and 0 < info.roi.width * info.roi.height < _area(info),
        )


def _area(info: Any) -> int:
    return int(info.width) * int(info.height)
