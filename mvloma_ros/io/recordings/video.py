"""Video files."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import cv2
from numpy.typing import NDArray

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.errors import InputError
from mvloma_ros.core.frame import Frame, check_size
from mvloma_ros.io.images.orientation import as_calibrated
from mvloma_ros.io.images.tone import to_picture
from mvloma_ros.io.recordings.recording import DEFAULT_FPS, Entry

logger = logging.getLogger(__name__)

_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".mpg", ".mpeg", ".ts", ".mts"),
    *(".h264", ".h265", ".mjpeg", ".mjpg"),
)


def is_video(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in _SUFFIXES


class Video:
    """Stamps are the file's own, unless `fps` is given. Entries are named frame0, frame1, ..."""

    def __init__(self, path: Path, camera: Camera, fps: float | None = None) -> None:
        self._path, self._camera, self._fps = path, camera, fps
        with self._open() as capture:
            size = capture.get(cv2.CAP_PROP_FRAME_WIDTH), capture.get(cv2.CAP_PROP_FRAME_HEIGHT)
            check_size(int(size[0]), int(size[1]), str(path))
            self._stated = max(0, int(capture.get(cv2.CAP_PROP_FRAME_COUNT)))
            self._degrees = round(capture.get(cv2.CAP_PROP_ORIENTATION_META) / 90) * 90 % 360

    @contextmanager
    def _open(self) -> Iterator[cv2.VideoCapture]:
        capture = cv2.VideoCapture(str(self._path.absolute()))
        try:
            if not capture.isOpened():
                raise InputError(
                    f"cannot read the video {self._path}: it is damaged, or OpenCV lacks its codec"
                )
            capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 0)
            yield capture
        finally:
            capture.release()

    def __len__(self) -> int:
        """As the file states it, which may be an estimate, or zero."""
        return self._stated

    def __iter__(self) -> Iterator[Entry]:
        """Frames depend on earlier ones, so each is decoded here, and its entry keeps it."""
        count, stamp_ns, period_ns = 0, -1, 1e9 / (self._fps or DEFAULT_FPS)
        with self._open() as capture:
            while (read := capture.read())[0]:
                own_ns = round(capture.get(cv2.CAP_PROP_POS_MSEC) * 1e6)
                if self._fps:
                    stamp_ns = round(count * period_ns)
                else:  # a bare stream has no times
                    stamp_ns = own_ns if own_ns > stamp_ns else max(0, stamp_ns + round(period_ns))
                yield Entry(stamp_ns, f"frame{count}", partial(self._load, stamp_ns, read[1]))
                count += 1
        if count < self._stated:
            logger.warning("%s ends after %d of its %d frames", self._path, count, self._stated)

    def _load(self, stamp_ns: int, bgr: NDArray[Any]) -> Frame:
        bgr = as_calibrated(bgr, self._degrees, self._camera)
        colour = partial(to_picture, bgr, colour=True)
        return Frame(stamp_ns, to_picture(bgr), self._camera, colour=colour)
