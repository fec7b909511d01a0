"""One camera's messages or files, as frames."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.frame import Depth, Frame
from mvloma_ros.io.images.decoding import file_samples, message_samples
from mvloma_ros.io.images.orientation import as_calibrated
from mvloma_ros.io.images.tone import Levels, to_picture


class FrameDecoder:
    """It remembers the stream's levels, so that 16-bit images do not flicker."""

    def __init__(self) -> None:
        self._levels: Levels | None = None

    def from_message(
        self, stamp_ns: int, image: Any, camera: Camera, depth: Depth | None = None
    ) -> Frame:
        read = partial(message_samples, image)
        return self._frame(stamp_ns, read, camera, depth, frame_id=image.header.frame_id)

    def from_file(
        self, stamp_ns: int, path: Path, camera: Camera, name: str, depth: Depth | None = None
    ) -> Frame:
        def read(_: bool) -> NDArray[Any]:
            return as_calibrated(*file_samples(path), camera)

        return self._frame(stamp_ns, read, camera, depth, name=name)

    def _frame(
        self,
        stamp_ns: int,
        read: Callable[[bool], NDArray[Any]],
        camera: Camera,
        depth: Depth | None,
        name: str = "",
        frame_id: str = "camera",
    ) -> Frame:
        """`read` gives the samples; its argument says whether colour is wanted."""
        samples = read(False)
        levels = Levels.of(samples)
        self._levels = levels = self._levels.towards(levels) if self._levels else levels
        grey = to_picture(samples, False, levels)
        return Frame(
            stamp_ns,
            grey,
            camera,
            name,
            frame_id,
            depth,
            lambda: to_picture(read(True), True, levels),
        )
