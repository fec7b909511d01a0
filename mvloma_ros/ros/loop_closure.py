"""The loop_closure node: StarEdges and snapshots in, a map out."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

from geometry_msgs.msg import PoseWithCovarianceStamped
from mvloma_msgs.msg import Snapshot, StarEdges
from mvloma_msgs.srv import MapFile
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from threadpoolctl import threadpool_limits

from mvloma_ros.checks.lens import LensCorrection
from mvloma_ros.core.errors import InputError
from mvloma_ros.core.local_map import LocalMap
from mvloma_ros.core.pose_history import PoseHistory
from mvloma_ros.core.process import give_way
from mvloma_ros.core.settings import LoopClosureSettings
from mvloma_ros.core.star import Key, Star
from mvloma_ros.core.tasks import Task, TaskThreads
from mvloma_ros.io.calibration.tf_tree import plain
from mvloma_ros.io.maps.map_file import check_replaceable, read_map, write_map
from mvloma_ros.io.messages.edges import star_of
from mvloma_ros.io.messages.snapshots import snapshot_of
from mvloma_ros.loops.relocalization import Hint
from mvloma_ros.ros.convert import pose_of_message
from mvloma_ros.ros.diagnostics import OK, WARN, Diagnostics
from mvloma_ros.ros.map_outputs import MapOutputs
from mvloma_ros.ros.parameters import Parameters
from mvloma_ros.ros.process import STEADY, explain, finish_before_exit
from mvloma_ros.ros.remote_matcher import RemoteMatcher
from mvloma_ros.ros.services import finished
from mvloma_ros.ros.wheels import Wheels
from mvloma_ros.system import Localization, Update, back_end_for

_SNAPSHOT_SECONDS = 0.5
"""How long a star waits for its snapshot, which is published just after it."""
_QUEUED = 64
"""Stars, and snapshots: some ten seconds of them. Beyond that the oldest are dropped."""
_HINT_SIGMA = 0.3
"""Metres. A click on a map is no surer, whatever its covariance says."""


class LoopClosureNode(Node):
    """The map belongs to one thread, which takes stars in order. Slow work runs beside it."""

    def __init__(self) -> None:
        super().__init__("loop_closure", automatically_declare_parameters_from_overrides=True)
        settings = Parameters(self, LoopClosureSettings).settings
        threadpool_limits(1, "blas")  # the other cores are the matcher's
        give_way()
        self._threads, self._arrived = TaskThreads(), threading.Condition()
        self._outputs, self._diagnostics = MapOutputs(self, settings), Diagnostics(self)
        self._back_end = back_end_for(settings)(
            settings, RemoteMatcher(self), self._publish, self._start
        )
        self._wheel_poses, self._map_frame = PoseHistory(), settings.map_frame
        self._has_wheels = settings.wheel_odometry
        Wheels(self, self._outputs.mounts, self._wheel_poses, settings)
        self._local: LocalMap | None = None
        self._stars: deque[Star] = deque(maxlen=_QUEUED)
        self._snapshots: dict[Key, Any] = {}
        self._is_taking, self._dropped, self._problem = False, 0, ""
        self._refresh: Future[None] | None = None
        self._file_work: Future[Any] | None = None
        if settings.load_map:
            self._threads.start(self._load(_path(settings.load_map))).result()
        self._keyframes = self.create_subscription(
            Snapshot, "mvloma/keyframes", self._on_snapshot, 50
        )
        self.create_subscription(StarEdges, "mvloma/edges", lambda m: self._on_star(star_of(m)), 50)
        self.create_subscription(PoseWithCovarianceStamped, "initialpose", self._on_hint, 1)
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
            if len(self._snapshots) > _QUEUED:
                del self._snapshots[next(iter(self._snapshots))]
            self._arrived.notify()
        if snapshot.keyframe.key.id == 0:  # it has no edges, and so no message of them
            self._on_star(Star(snapshot.keyframe, []))

    def _on_star(self, star: Star) -> None:
        with self._arrived:
            self._dropped += len(self._stars) == _QUEUED
            self._stars.append(star)
            if not self._is_taking:
                self._is_taking = True
                self._later(self._take_star)

    def _take_star(self) -> None:
        """One at a time, so that other steps get their turn."""
        with self._arrived:
            star = self._stars.popleft()
            key, waiting = star.center.key, self._snapshots
            if self.count_publishers(self._keyframes.topic_name):
                self._arrived.wait_for(partial(self._has_had_its_turn, key), _SNAPSHOT_SECONDS)
            snapshot, self._is_taking = waiting.pop(key, None), bool(self._stars)
            if behind := self._is_taking:
                self._later(self._take_star)
        mount, base = (
            self._outputs.mounts.of(star.center.frame_id),
            self._wheel_poses.at(star.center.stamp_ns),
        )
        wheels = (
            (self._wheel_poses.restarts, base @ mount.camera_from_base.inverse()) if base else None
        )
        metric = (snapshot.keyframe if snapshot else star.center).metric
        self._back_end.mapper.origin = mount.at_scale(metric or self._has_wheels).origin
        self._back_end.add(star, snapshot, behind and len(self._stars) > 1, wheels)

    def _on_hint(self, message: Any) -> None:
        back_end, mounts, frame = (
            self._back_end,
            self._outputs.mounts,
            plain(message.header.frame_id),
        )
        if not isinstance(back_end, Localization):
            raise InputError("initialpose is ignored while mapping; set localize")
        if frame not in ("", self._map_frame, self._outputs.frame(False, False)):
            raise InputError(f"initialpose is given in {frame}; give it in {self._map_frame}")
        mount = mounts.of(mounts.camera).at_scale(back_end.localizer.relocalizer.metric)
        camera = pose_of_message(message.pose.pose) @ mount.camera_from_base.inverse()
        sigma = max(message.pose.covariance[0], message.pose.covariance[7], _HINT_SIGMA**2) ** 0.5
        self._later(partial(back_end.hint, Hint(camera, 3 * sigma)))

    def _has_had_its_turn(self, key: Key) -> bool:
        """Whether that keyframe's snapshot has come, or is not worth waiting for."""
        return len(self._stars) > _QUEUED // 8 or any(other >= key for other in self._snapshots)

    def _publish(self, update: Update) -> None:
        self._local = update.local_map
        self._outputs.publish(update)

    def _on_timer(self) -> None:
        if self._refresh is None or self._refresh.done():
            self._refresh = self._later(self._report)

    def _later(self, work: Callable[[], None]) -> "Future[None]":
        return self._watched(self._threads.owner.submit(work))

    def _start(self, task: Task[Any]) -> "Future[Any]":
        return self._watched(self._threads.start(task))

    def _watched(self, running: "Future[Any]") -> "Future[Any]":
        def note(done: "Future[Any]") -> None:
            if not done.cancelled() and (error := done.exception()):
                self._problem = explain(error)

        running.add_done_callback(note)
        return running

    def _serving(self, name: str, work: Callable[[Path], Task[str]]) -> Callable[[Any, Any], Any]:
        async def serve(request: Any, response: Any) -> Any:
            def answer(before: "Future[Any] | None") -> Task[None]:
                try:
                    if before and not before.done():
                        raise InputError("another map is being saved or loaded; try again later")
                    response.message = yield from work(_path(request.path))
                    response.success = True
                except (InputError, OSError) as error:  # the caller may be gone by now
                    self.get_logger().error(f"Cannot {name.replace('_', ' ')}: {error}")
                    raise

            running = self._threads.start(answer(self._file_work))
            if self._file_work is None or self._file_work.done():
                self._file_work = running
            if name == "save_map":
                finish_before_exit(running)
            return await finished(self, running, response)

        return serve

    def _save(self, path: Path) -> Task[str]:
        if not self._back_end.mapper.atlas.keyframes:
            raise InputError("there is no map yet; the camera has to move first")
        check_replaceable(path)
        saved = yield from self._back_end.settled()
        yield partial(write_map, path, saved)
        return f"saved {len(saved.keyframes)} keyframes in {path}"

    def _load(self, path: Path) -> Task[str]:
        saved = yield partial(read_map, path)
        count = yield from self._back_end.load(saved)
        return f"loaded {count} keyframes" if count else "that map is here already"

    def _report(self) -> None:
        back_end, (problem, self._problem) = self._back_end, (self._problem, "")
        mapper, problems = back_end.mapper, [problem] if problem else []
        values: dict[str, object] = {
            "keyframes": len(mapper.atlas.keyframes),
            "matchable_keyframes": len(mapper.budget),
            "memory_mib": round(mapper.budget.bytes / 2**20),
            "parts": len(mapper.atlas.submaps),
            "loop_edges": len(back_end.closer.loops),
            "dropped_stars": self._dropped,
            "working_on": ", ".join(back_end.busy),
        }
        if mapper.recent:
            self._outputs.draw(mapper, mapper.newest)
            lens = LensCorrection.of(mapper.atlas, mapper.newest.camera)
            values["focal_change_percent"] = round(lens.focal_percent, 2)
            values["lens_shift_pixels"] = round(lens.shift, 1)
            problems += [finding.line for finding in lens.findings()]
        elif mapper.loaded:
            first = next(iter(mapper.atlas.submaps[mapper.loaded[0]]))
            self._outputs.draw(mapper, mapper.atlas.keyframes[first])
        localizer = back_end.localizer if isinstance(back_end, Localization) else None
        if local := self._local:
            values["frame"] = self._outputs.frame(local.metric, local.detached)
        if localizer and not mapper.loaded:
            problems.append("localize needs a map; set load_map, or call mvloma/load_map")
        elif local and local.detached and localizer and localizer.relocalizer.look_alike:
            problems.append("not in the map, since several places look like this; give initialpose")
        elif local and local.detached:
            problems.append("not in the map; show the camera a place that it has seen")
        self._diagnostics.publish(
            WARN if problems else OK,
            "; ".join(problems) or ("localizing" if localizer else "mapping"),
            values,
        )

    def destroy_node(self) -> None:
        self._threads.stop()
        super().destroy_node()


def _path(text: str) -> Path:
    if not text:
        raise InputError("give the map's path")
    return Path(text).expanduser().absolute()


make_node = LoopClosureNode
