"""Reading ROS 2 bags (mcap, sqlite3) and ROS 1 bags, without ROS."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

from mvloma_ros.errors import InputError
from mvloma_ros.geometry.camera import Camera
from mvloma_ros.io.assembly import FrameAssembler
from mvloma_ros.io.calibration import camera_from_info
from mvloma_ros.io.images import IMAGE_TYPES, INFO_TYPES
from mvloma_ros.io.recording import Entry

_SUFFIXES = (".mcap", ".db3", ".bag")


def is_bag(path: Path) -> bool:
    if path.is_dir():
        return (path / "metadata.yaml").is_file() or bool(_storage_files(path))
    return path.suffix in _SUFFIXES


def _storage_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.suffix in _SUFFIXES[:2])


class Bag:
    """`types` serves bags that do not carry their message definitions."""

    def __init__(self, path: Path, types: Typestore | None = None) -> None:
        self.path, self._types = path, types or get_typestore(Stores.ROS2_JAZZY)
        with self._open() as reader:
            self.topics = {name: topic for name, topic in reader.topics.items() if topic.msgcount}

    @contextmanager
    def _open(self) -> Iterator[AnyReader]:
        # A recorder that was killed leaves no metadata.yaml.
        bare = self.path.is_dir() and not (self.path / "metadata.yaml").exists()
        paths = _storage_files(self.path) if bare else [self.path]
        try:
            with AnyReader(paths, default_typestore=self._types) as reader:
                yield reader
        except Exception as error:
            raise InputError(
                f"cannot read the bag {self.path} ({' '.join(str(error).split())}); if it was cut "
                "short, repair it with `mcap recover`, `ros2 bag reindex` or `rosbag reindex`"
            ) from error

    def topics_of(self, types: Sequence[str]) -> list[str]:
        return sorted(name for name, topic in self.topics.items() if topic.msgtype in types)

    def choose(
        self, types: Sequence[str], given: str, flag: str, likely: Sequence[str] | None = None
    ) -> str:
        """The topic `given`, or else the only `likely` one, or an error that lists the choices."""
        topics = self.topics_of(types)
        wanted = (
            [t for t in topics if t.lstrip("/") == given.lstrip("/")] if given else likely or topics
        )
        if len(wanted) == 1:
            return wanted[0]
        kind = " or ".join(name.split("/")[-1] for name in types)
        if not topics:
            raise InputError(
                f"{self.path} has no {kind} topic; it has {', '.join(self.topics) or 'none'}"
            )
        problem = f"no {kind} topic {given}" if given else f"several {kind} topics"
        raise InputError(f"{self.path} has {problem}; set {flag} to one of {', '.join(topics)}")

    def messages(self, *topics: str) -> Iterator[tuple[str, Any]]:
        with self._open() as reader:
            connections = [c for c in reader.connections if c.topic in topics]
            for connection, _, data in reader.messages(connections):
                yield connection.topic, reader.deserialize(data, connection.msgtype)

    def image_topic(self, given: str) -> str:
        pictures = [topic for topic in self.topics_of(IMAGE_TYPES) if "depth" not in topic.lower()]
        return self.choose(IMAGE_TYPES, given, "--image-topic", pictures)

    def depth_topic(self, given: str) -> str:
        depths = [topic for topic in self.topics_of(IMAGE_TYPES) if "depth" in topic.lower()]
        if not (given or depths):
            raise InputError(
                f"{self.path} has no topic named depth; set --depth-topic or drop --depth"
            )
        return self.choose(IMAGE_TYPES, given, "--depth-topic", depths)

    def info_topic(self, given: str, image_topic: str) -> str:
        """By default, the one whose name is closest to the image topic's."""
        topics = self.topics_of(INFO_TYPES)
        if not topics:
            raise InputError(
                f"{self.path} has no CameraInfo topic; give a calibration with --camera"
            )
        beside = [t for t in topics if image_topic.startswith(os.path.dirname(t).rstrip("/") + "/")]
        return self.choose(INFO_TYPES, given, "--info-topic", sorted(beside, key=len)[-1:])


class BagRecording:
    """`calibration` is a camera, or the CameraInfo topic to follow."""

    def __init__(
        self,
        bag: Bag,
        image_topic: str,
        calibration: Camera | str,
        rectified: bool,
        depth_topic: str,
    ) -> None:
        self._bag, self._rectified = bag, rectified
        self._image_topic, self._depth_topic = image_topic, depth_topic
        self._info_topic = calibration if isinstance(calibration, str) else ""
        self._camera = None if isinstance(calibration, str) else calibration
        self._first_info = self._read_first_info() if self._info_topic else None

    def _read_first_info(self) -> Any:
        """It also serves the images recorded before it. Some CameraInfo must be usable."""
        first, problem = None, None
        for _, info in self._bag.messages(self._info_topic):
            first = first or info
            try:
                camera_from_info(info, self._rectified)
            except InputError as error:
                problem = error
            else:
                return first
        raise InputError(f"{self._info_topic}: {problem}, and give the result with --camera")

    def __len__(self) -> int:
        return self._bag.topics[self._image_topic].msgcount

    def __iter__(self) -> Iterator[Entry]:
        assembler = FrameAssembler(self._rectified, self._camera, bool(self._depth_topic))
        if self._first_info:
            assembler.add_info(self._first_info)
        add = {
            self._info_topic: assembler.add_info,
            self._depth_topic: assembler.add_depth,
            self._image_topic: assembler.add_image,
        }
        for topic, message in self._bag.messages(*add):
            add[topic](message)
            yield from assembler.ready()
        yield from assembler.ready(flush=True)
