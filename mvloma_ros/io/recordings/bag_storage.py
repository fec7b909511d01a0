"""One open bag folder or bag file. Only the types of the topics that are read get looked at."""

import weakref
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Connection, MessageDefinitionFormat
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from mvloma_ros.core.errors import InputError

REPAIRS = {
    ".mcap": "`mcap recover {} -o whole.mcap`",
    ".db3": "`sqlite3 {} .recover | sqlite3 whole.db3`",
    ".bag": "`rosbag reindex {}`",
    ".active": "`rosbag reindex {}`, and end its name in .bag",
}


def storage_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.glob("[!.]*") if file.suffix in (".mcap", ".db3"))


class Storage:
    def __init__(self, path: Path, types: Typestore | None) -> None:
        self._path, self._types = path, types
        self._is_ros1 = path.suffix == ".bag" and not path.is_dir()
        with self._explained():
            self._reader: Any = (rosbag1.Reader if self._is_ros1 else rosbag2.Reader)(path)
            self._reader.open()
        # Closing also deletes the unpacked copy of a compressed bag.
        weakref.finalize(self, self._reader.close)
        self.connections: list[Connection] = list(self._reader.connections)

    def records(self, topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
        """Topic, time of recording, and message, which is None if it does not deserialise."""
        wanted = [connection for connection in self.connections if connection.topic in topics]
        with self._explained():
            parsers = {connection.id: self.parser(connection) for connection in wanted}
            # To the reader, no connections means all.
            for connection, recorded_ns, data in self._reader.messages(wanted) if wanted else ():
                try:
                    message = parsers[connection.id](data, connection.msgtype)
                except Exception:  # the generated parsers raise many kinds
                    message = None
                yield connection.topic, recorded_ns, message

    def raw(self) -> Iterator[tuple[Connection, int, bytes]]:
        with self._explained():
            yield from self._reader.messages()

    def parser(self, connection: Connection) -> Callable[[bytes, str], Any]:
        if connection.msgdef.format is MessageDefinitionFormat.MSG and connection.msgdef.data:
            store = _defined(connection.msgtype, connection.msgdef.data)
        else:
            store = self._types or get_typestore(Stores.ROS2_JAZZY)
        return store.deserialize_ros1 if self._is_ros1 else store.deserialize_cdr

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            last = [self._path, *storage_files(self._path)][-1]
            repair = REPAIRS.get(last.suffix, "`ros2 bag reindex {}`").format(last)
            raise InputError(
                f"cannot read the bag {self._path} ({' '.join(str(error).split())}); if it was "
                f"cut short, repair it with {repair}"
            ) from error


@cache
def _defined(name: str, definition: str) -> Typestore:
    store = get_typestore(Stores.EMPTY)
    store.register(get_types_from_msg(definition, name))
    return store
