"""Reading ROS 2 bags (mcap, sqlite3) and ROS 1 bags, without ROS."""

import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from heapq import merge
from pathlib import Path
from typing import Any

from rosbags.typesys.store import Typestore

from mvloma_ros.core.errors import InputError
from mvloma_ros.io.images.decoding import IMAGE_TYPES, INFO_TYPES, is_ours
from mvloma_ros.io.recordings.bag_storage import REPAIRS, Storage, storage_files

logger = logging.getLogger(__name__)


def is_bag(path: Path) -> bool:
    if path.is_dir():
        return (path / "metadata.yaml").is_file() or bool(storage_files(path))
    return path.suffix in REPAIRS


class Bag:
    """It is opened, and if need be unpacked, once. `types` serves where it has no definitions."""

    def __init__(self, path: Path, types: Typestore | None = None) -> None:
        self.path = path
        try:
            self._parts = [Storage(path, types)]
        except InputError:
            if not (path.is_dir() and storage_files(path)):
                raise
            self._parts = self._readable_files(types)
        connections = [c for part in self._parts for c in part.connections if c.msgcount]
        self.topics = {c.topic: c.msgtype for c in sorted(connections, key=lambda c: c.topic)}
        """The type of each that has messages."""
        self.counts: Counter[str] = Counter()
        for connection in connections:
            self.counts[connection.topic] += connection.msgcount
        for file in storage_files(path):
            if (log := Path(f"{file}-wal")).is_file() and log.stat().st_size:
                logger.warning(
                    "The last messages, in %s, are left out; merge them with "
                    "`sqlite3 %s 'PRAGMA wal_checkpoint'`",
                    log,
                    file,
                )

    def _readable_files(self, types: Typestore | None) -> list[Storage]:
        """A recorder that was killed leaves no metadata.yaml, and its last file cut short."""
        files, problems = [], []
        for file in storage_files(self.path):
            try:
                files.append(Storage(file, types))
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

    def topics_of(self, types: Sequence[str]) -> list[str]:
        found = (name for name, kind in self.topics.items() if kind in types)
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
        parts = (part.records(topics) for part in self._parts)
        for topic, recorded_ns, message in merge(*parts, key=lambda record: record[1]):
            if message is None:
                damaged[topic] += 1
            yield topic, recorded_ns, message
        for topic, count in damaged.items():
            logger.warning("Left out %d messages on %s that do not deserialise", count, topic)

    def messages(self, *topics: str) -> Iterator[tuple[str, Any]]:
        """Those that deserialise."""
        return ((t, message) for t, _, message in self.records(*topics) if message is not None)

    def picture_topics(self) -> list[str]:
        return [topic for topic in self.topics_of(IMAGE_TYPES) if "depth" not in topic.lower()]

    def image_topic(self, given: str) -> str:
        return self.choose(IMAGE_TYPES, given, "--image-topic", self.picture_topics())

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
