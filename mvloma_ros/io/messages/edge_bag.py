"""Edges in a bag: writing them as the node would publish them, and reading them back."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from mvloma_ros.core.star import Star
from mvloma_ros.io.messages.edge_lines import EdgeRecord
from mvloma_ros.io.messages.edges import FORMAT_VERSION, STAR_EDGES, edge_record, star_message
from mvloma_ros.io.recordings.bag import Bag

_ADDED_IN_2 = {
    "Edge": ("sigmas", "neighbor_run_id"),
    "Keyframe": ("sensed_inverse_depths",),
    "StarEdges": ("camera", "other_runs"),
}


def typestore(version: int = FORMAT_VERSION) -> Typestore:
    """Jazzy's types and ours, whose definitions lie in the checkout or in the install prefix."""
    places = (
        parent / place
        for parent in Path(__file__).resolve().parents
        for place in ("interfaces/msg", "share/mvloma_msgs/msg")
    )
    folder = next(place for place in places if (place / "StarEdges.msg").is_file())
    store = get_typestore(Stores.ROS2_JAZZY)
    for path in folder.glob("*.msg"):
        name, later = f"mvloma_msgs/msg/{path.stem}", _ADDED_IN_2.get(path.stem, ())
        constants, fields = get_types_from_msg(path.read_text(), name)[name]
        store.register({name: (constants, [f for f in fields if version > 1 or f[0] not in later])})
    return store


@contextmanager
def edge_bag_writer(path: Path) -> Iterator[Callable[[Star], None]]:
    """A new mcap bag, with stars on /mvloma/edges."""
    store = typestore()

    def make(name: str, **fields: Any) -> Any:
        return store.types[name](**fields)

    def write(star: Star) -> None:
        data = store.serialize_cdr(star_message(make, star), STAR_EDGES)
        writer.write(connection, star.center.stamp_ns, data)

    with Writer(path, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
        connection = writer.add_connection("/mvloma/edges", STAR_EDGES, typestore=store)
        yield write


def read_edge_bag(bag: Bag, topic: str = "") -> list[EdgeRecord]:
    topic = bag.choose([STAR_EDGES], topic, "--edges-topic")
    if next(bag.records(topic))[2] is None:  # format 1, in a bag that stores no definitions
        bag = Bag(bag.path, typestore(1))
    return [edge_record(edge) for _, star in bag.messages(topic) for edge in star.edges]
