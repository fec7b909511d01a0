"""The loop_closure node: StarEdges and snapshots in, a map out."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from mvloma_msgs.msg import Snapshot, StarEdges
from mvloma_msgs.srv import MapFile
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node

from mvloma_ros.backend.loop_closer import LoopCloser
from mvloma_ros.core.errors import InputError
from mvloma_ros.core.published import Key, PublishedKeyframe, PublishedStar
from mvloma_ros.core.settings import LoopClosureSettings
from mvloma_ros.io.maps.map_file import read_map, write_map
from mvloma_ros.io.messages.published import snapshot_of, star_of
from mvloma_ros.ros.diagnostics import OK, WARN, Diagnostics
from mvloma_ros.ros.map_outputs import MapOutputs
from mvloma_ros.ros.parameters import Parameters
from mvloma_ros.ros.process import STEADY, explain, finish_before_exit
from mvloma_ros.ros.remote_matcher import RemoteMatcher
from mvloma_ros.ros.services import finished

_SNAPSHOT_SECONDS = 0.5
"""How long a star waits for its snapshot, which is published just after it."""
_SNAPSHOTS_HELD = 256


class LoopClosureNode(Node):
    """The map belongs to one thread, which takes stars in order and searches when none waits."""

    def __init__(self) -> None:
        super().__init__("loop_closure", automatically_declare_parameters_from_overrides=True)
        settings = Parameters(self, LoopClosureSettings).settings
        self._closer, self._matcher = LoopCloser(settings), RemoteMatcher(self)
        if settings.load_map:
            self._closer.load(read_map(_path(settings.load_map)))
        self._outputs, self._diagnostics = (
            MapOutputs(self, settings, self._closer),
            Diagnostics(self),
        )
        self._mapper, self._arrived = ThreadPoolExecutor(1), threading.Condition()
        self._snapshots: dict[Key, Any] = {}
        self._heard: PublishedStar | None = None
        self._newest: PublishedKeyframe | None = None
        self._refresh: Future[None] | None = None
        self._problem = ""
        self._keyframes = self.create_subscription(
            Snapshot, "mvloma/keyframes", self._on_snapshot, 50
        )
        self.create_subscription(StarEdges, "mvloma/edges", lambda m: self._on_star(star_of(m)), 50)
        for name, work in ("save_map", self._save), ("load_map", self._load):
            self.create_service(
                MapFile,
                f"mvloma/{name}",
                self._serving(name, work),
                callback_group=ReentrantCallbackGroup(),
            )
        self.create_timer(1.0, self._on_timer, clock=STEADY)

    def _on_snapshot(self, message: Any) -> None:
        snapshot = snapshot_of(message)
        with self._arrived:
            self._snapshots[snapshot.keyframe.key] = snapshot
            if len(self._snapshots) > _SNAPSHOTS_HELD:
                del self._snapshots[next(iter(self._snapshots))]
            self._arrived.notify()
        if snapshot.keyframe.key.id == 0:  # it has no edges, and so no message of them
            self._on_star(PublishedStar(snapshot.keyframe, []))

    def _on_star(self, star: PublishedStar) -> None:
        self._heard = star
        self._later(partial(self._add, star))

    def _on_timer(self) -> None:
        if self._refresh is None or self._refresh.done():
            self._refresh = self._later(self._report)

    def _later(self, work: Callable[[], None]) -> "Future[None]":
        def guarded() -> None:
            try:
                work()
            except Exception as error:
                self._problem = explain(error)

        return self._mapper.submit(guarded)

    def _serving(self, name: str, work: Callable[[Path], str]) -> Callable[[Any, Any], Any]:
        async def serve(request: Any, response: Any) -> Any:
            def answer() -> None:
                try:
                    response.message, response.success = work(_path(request.path)), True
                except (InputError, OSError) as error:  # the caller may be gone by now
                    self.get_logger().error(f"Cannot {name.replace('_', ' ')}: {error}")
                    raise

            running = self._mapper.submit(answer)
            if name == "save_map":
                finish_before_exit(running)
            return await finished(self, running, response)

        return serve

    def _add(self, star: PublishedStar) -> None:
        center = star.center
        with self._arrived:
            if self.count_publishers(self._keyframes.topic_name):
                self._arrived.wait_for(lambda: center.key in self._snapshots, _SNAPSHOT_SECONDS)
            snapshot = self._snapshots.pop(center.key, None)
        self._closer.graph.origin = self._outputs.mounts.of(center.frame_id, center.metric).origin
        if self._closer.add(star, snapshot):
            self._newest = center
            self._outputs.publish_pose(center)
            if star is self._heard:
                self._search(center)

    def _search(self, center: PublishedKeyframe) -> None:
        loops = self._closer.search(center.key, self._matcher)
        for link in loops:
            self._outputs.publish_loop(center, link.neighbor, self._matcher.edges[link.neighbor])
        if loops:
            self._outputs.publish_pose(center)

    def _save(self, path: Path) -> str:
        if not self._closer.graph.nodes:
            raise InputError("there is no map yet; the camera has to move first")
        write_map(path, self._closer.map())
        return f"saved {len(self._closer.graph.nodes)} keyframes in {path}"

    def _load(self, path: Path) -> str:
        saved = read_map(path)
        self._closer.load(saved)
        if self._newest:
            self._later(partial(self._search, self._newest))
        return f"loaded {len(saved.nodes)} keyframes"

    def _report(self) -> None:
        closer, (problem, self._problem) = self._closer, (self._problem, "")
        values: dict[str, object] = {
            "keyframes": len(closer.graph.nodes),
            "matchable_keyframes": len(closer.places.snapshots),
            "memory_mib": round(closer.places.bytes / 2**20),
            "parts": len(closer.graph.parts),
            "loop_edges": len(closer.loops),
        }
        if self._newest:
            self._outputs.draw(self._newest)
            values["frame"] = self._outputs.frame(self._newest.key)
            if not closer.is_home(closer.graph.nodes[self._newest.key].part):
                problem = problem or "not in the map; show the camera a place that it has seen"
        self._diagnostics.publish(WARN if problem else OK, problem or "mapping", values)

    def destroy_node(self) -> None:
        self._mapper.shutdown(cancel_futures=True)
        super().destroy_node()


def _path(text: str) -> Path:
    if not text:
        raise InputError("give the map's path")
    return Path(text).expanduser().absolute()


make_node = LoopClosureNode
