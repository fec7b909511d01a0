"""A bag's camera as a recording."""

from collections.abc import Callable, Iterator
from typing import Any

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.errors import Drop, FrameError, InputError
from mvloma_ros.core.frame import Frame
from mvloma_ros.io.calibration.cameras import camera_from_info
from mvloma_ros.io.recordings.assembly import FrameAssembler
from mvloma_ros.io.recordings.bag import Bag
from mvloma_ros.io.recordings.recording import Entry


class BagRecording:
    """`calibration` is a camera, or the CameraInfo topic to follow."""

    def __init__(
        self,
        bag: Bag,
        image_topic: str,
        calibration: Camera | str,
        rectified: bool,
        depth_topic: str,
        depth_scale: float = 0.0,
    ) -> None:
        self._bag, self._rectified, self._depth_scale = bag, rectified, depth_scale
        self._image_topic, self._depth_topic = image_topic, depth_topic
        self._info_topic = calibration if isinstance(calibration, str) else ""
        self._camera = None if isinstance(calibration, str) else calibration
        self._first_info = self._read_first_info() if self._info_topic else None

    def _read_first_info(self) -> Any:
        """It also serves the images recorded before it. Some CameraInfo must be usable."""
        first, problem = None, "no message deserialises"
        for _, info in self._bag.messages(self._info_topic):
            first = first or info
            try:
                camera_from_info(info, self._rectified)
            except InputError as error:
                problem = str(error)
            else:
                return first
        raise InputError(f"{self._info_topic}: {problem}; --camera gives a calibration file")

    def __len__(self) -> int:
        return self._bag.counts[self._image_topic]

    def __iter__(self) -> Iterator[Entry]:
        assembler = FrameAssembler(
            self._rectified, self._camera, bool(self._depth_topic), self._depth_scale
        )
        if self._first_info:
            assembler.add_info(self._first_info)
        add: dict[str, Callable[[Any, int], None]] = {
            self._info_topic: lambda info, _: assembler.add_info(info),
            self._depth_topic: assembler.add_depth,
            self._image_topic: assembler.add_image,
        }
        for topic, recorded_ns, message in self._bag.records(*add):
            if message is not None:
                add[topic](message, recorded_ns)
                yield from assembler.ready()
            elif topic == self._image_topic:
                yield Entry(recorded_ns, "", self._refuse)
        yield from assembler.ready(flush=True)

    def _refuse(self) -> Frame:
        raise FrameError(Drop.DAMAGED, f"a message on {self._image_topic} does not deserialise")
