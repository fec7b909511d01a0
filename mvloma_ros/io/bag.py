"""Reading ROS 2 bags (mcap, sqlite3) and ROS 1 bags, without ROS."""

import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rosbags.highlevel import AnyReader
from rosbags.interfaces import TopicInfo
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

from mvloma_ros.errors import InputError
from mvloma_ros.io.images import IMAGE_TYPES, INFO_TYPES, is_ours

logger = logging.getLogger(__name__)

_ROS2_SUFFIXES = (".mcap", ".db3")
_REPAIRS = {
    ".mcap": "`mcap recover {} -o whole.mcap`",
    ".db3": "`sqlite3 {} .recover | sqlite3 whole.db3`",
    ".bag": "`rosbag reindex {}`",
    ".active": "`rosbag reindex {}`, and end its name in .bag",
}


def is_bag(path: Path) -> bool:
    if path.is_dir():
        return (path / "metadata.yaml").is_file() or bool(_storage_files(path))
    return path.suffix in _REPAIRS


def _storage_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.glob("[!.]*") if file.suffix in _ROS2_SUFFIXES)


class Bag:
    """`types` serves bags that do not carry their message definitions."""

    def __init__(self, path: Path, types: Typestore | None = None) -> None:
        self.path, self._types = path, types or get_typestore(Stores.ROS2_JAZZY)
        self._parts = [path]
        try:
            self.topics = self._read_topics(self._parts)
        except InputError:
            if not (path.is_dir() and _storage_files(path)):
                raise
            self._parts = self._readable_files()
            self.topics = self._read_topics(self._parts)
        for file in _storage_files(path):
            if (log := Path(f"{file}-wal")).is_file() and log.stat().st_size:
                logger.warning(
                    "The last messages, in %s, are left out; merge them with "
                    "`sqlite3 %s 'PRAGMA wal_checkpoint'`",
                    log,
                    file,
                )

    def _readable_files(self) -> list[Path]:
        """A recorder that was killed leaves no metadata.yaml, and its last file cut short."""
        files, problems = [], []
        for file in _storage_files(self.path):
            try:
                self._read_topics([file])
                files.append(file)
            except InputError as error:
                problems.append(error)
        if not files:
            raise problems[0]
        logger.warning(
            "%s does not open by its metadata.yaml; reading %d of the %d files that it holds",
            self.path,
            len(files),
            len(files) + len(problems),
        )
        for problem in problems:
            logger.warning("Left out: %s", problem)
        return files

    def _read_topics(self, parts: Sequence[Path]) -> dict[str, TopicInfo]:
        with self._open(parts) as reader:
            return {name: topic for name, topic in reader.topics.items() if topic.msgcount}

    @contextmanager
    def _open(self, parts: Sequence[Path]) -> Iterator[AnyReader]:
        try:
            with AnyReader(parts, default_typestore=self._types) as reader:
                yield reader
        except Exception as error:
            source = parts[0] if len(parts) == 1 else self.path
            last = [source, *_storage_files(source)][-1]
            repair = _REPAIRS.get(last.suffix, "`ros2 bag reindex {}`").format(last)
            raise InputError(
                f"cannot read the bag {source} ({' '.join(str(error).split())}); if it was cut "
                f"short, repair it with {repair}"
            ) from error

    def topics_of(self, types: Sequence[str]) -> list[str]:
        found = (name for name, topic in self.topics.items() if topic.msgtype in types)
        return sorted(name for name in found if not is_ours(name))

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
            others = ", ".join(self.topics) or "none"
            raise InputError(f"{self.path} has no {kind} topic for {flag}; it has {others}")
        problem = f"no {kind} topic {given}" if given else f"several {kind} topics"
        raise InputError(f"{self.path} has {problem}; set {flag} to one of {', '.join(topics)}")

    def records(self, *topics: str) -> Iterator[tuple[str, int, Any]]:
        """Topic, time of recording, and message, which is None if it does not deserialise."""
        damaged: Counter[str] = Counter()
        with self._open(self._parts) as reader:
            connections = [c for c in reader.connections if c.topic in topics]
            # To the reader, no connections means all.
            for connection, recorded_ns, data in (
                reader.messages(connections) if connections else ()
            ):
                try:
                    message = reader.deserialize(data, connection.msgtype)
                except Exception:  # the generated parsers raise many kinds
                    message = None
                    damaged[connection.topic] += 1
                yield connection.topic, recorded_ns, message
        for topic, count in damaged.items():
            logger.warning("Left out %d messages on %s that do not deserialise", count, topic)

    def messages(self, *topics: str) -> Iterator[tuple[str, Any]]:
        """Those that deserialise."""
        return ((t, message) for t, _, message in self.records(*topics) if message is not None)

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
