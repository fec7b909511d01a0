"""A bag with messages of format 1, rewritten in today's. ROS delivers only a type's exact twin."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.interfaces import Connection
from rosbags.rosbag2 import StoragePlugin, Writer

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.errors import InputError
from mvloma_ros.core.matches import TYPICAL_SIGMA
from mvloma_ros.io.calibration.cameras import camera_from_info
from mvloma_ros.io.messages.basics import info_message
from mvloma_ros.io.messages.edge_bag import typestore
from mvloma_ros.io.messages.edges import FORMAT_VERSION, STAR_EDGES
from mvloma_ros.io.recordings.bag_storage import Storage

logger = logging.getLogger(__name__)

_CHANGED = STAR_EDGES, "mvloma_msgs/msg/Snapshot", "mvloma_msgs/msg/Loop"


def migrate_bag(source: Path, target: Path, camera: Camera | None) -> int:
    """Other topics are copied. Gives how many messages changed.

    By default the calibration is the one that the matcher published into the bag.
    """
    bag = Storage(source, typestore(1))
    parsers = {c.id: bag.parser(c) for c in bag.connections if c.msgtype in _CHANGED}
    if not parsers:
        raise InputError(f"{source} has none of mvloma's edges, keyframes or loops")
    infos = [c.topic for c in bag.connections if c.topic.endswith("mvloma/camera_info")]
    given = [(ns, info) for _, ns, info in bag.records(infos) if info]
    if not (camera or given) and any(c.msgtype == STAR_EDGES for c in bag.connections):
        logger.warning(
            "The bag has no calibration; add --camera, if the nodes are to use its edges"
        )
    upgrade, changed = _Upgrade(), 0
    with Writer(target, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
        copies = {c.id: upgrade.connection(writer.add_connection, c) for c in bag.connections}
        for connection, recorded_ns, data in bag.raw():
            parse = parsers.get(connection.id)
            if parse and (old := parse(data, connection.msgtype)).format_version == 1:
                known = [info for ns, info in given if ns <= max(recorded_ns, given[0][0])]
                lens = camera or (camera_from_info(known[-1], rectified=False) if known else None)
                data, changed = upgrade.serialised(old, lens), changed + 1
            writer.write(copies[connection.id], recorded_ns, data)
    return changed


class _Upgrade:
    def __init__(self) -> None:
        self._store = typestore()

    def connection(self, add: Callable[..., Connection], old: Connection) -> Connection:
        qos = getattr(old.ext, "offered_qos_profiles", ())
        if old.msgtype in self._store.types and (old.msgtype in _CHANGED or not old.digest):
            return add(old.topic, old.msgtype, typestore=self._store, offered_qos_profiles=qos)
        definition = {"msgdef": old.msgdef.data or "\n", "rihs01": old.digest or "RIHS01_"}
        return add(old.topic, old.msgtype, **definition, offered_qos_profiles=qos)

    def serialised(self, old: Any, camera: Camera | None) -> bytes:
        added: dict[str, Any] = {"format_version": FORMAT_VERSION}
        if old.__msgtype__ == STAR_EDGES:
            info = info_message(self._make, old.header, camera or Camera(0, 0, 1, 1, 0, 0))
            added |= {"camera": info, "other_runs": []}
        new = self._converted(old, **added)
        if hasattr(new, "neighbor_run_id"):
            new.edge.neighbor_run_id = new.neighbor_run_id
        return bytes(self._store.serialize_cdr(new, old.__msgtype__))

    def _make(self, name: str, **fields: Any) -> Any:
        return self._store.types[name](**fields)

    def _converted(self, old: Any, **added: Any) -> Any:
        if isinstance(old, list):
            return [self._converted(item) for item in old]
        name = getattr(old, "__msgtype__", "")
        if name == "mvloma_msgs/msg/Edge":
            sigmas = np.full(len(old.confidence), TYPICAL_SIGMA, np.float32)
            added = {"sigmas": sigmas, "neighbor_run_id": old.run_id}
        elif name == "mvloma_msgs/msg/Keyframe":
            added = {"sensed_inverse_depths": np.empty(0, np.float32)}
        elif not added:
            return old
        fields = (field for field, _ in self._store.fielddefs[name][1] if field not in added)
        return self._make(name, **{f: self._converted(getattr(old, f)) for f in fields}, **added)
