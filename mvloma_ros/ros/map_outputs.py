"""What the loop_closure node publishes."""

import math
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from geometry_msgs.msg import PoseStamped
from mvloma_msgs.msg import LocalMap, Loop, Neighbors
from nav_msgs.msg import Path
from rclpy.node import Node
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from mvloma_ros.core.map import MapKeyframe
from mvloma_ros.core.pose import Array, Pose
from mvloma_ros.core.settings import LoopClosureSettings
from mvloma_ros.io.messages.basics import header_message
from mvloma_ros.io.messages.edges import edge_message
from mvloma_ros.io.messages.local_maps import local_map_message
from mvloma_ros.io.messages.snapshots import snapshot_message
from mvloma_ros.mapping.mapper import Mapper
from mvloma_ros.ros.convert import (
    make_message,
    stamped_pose,
    xyz_message,
)
from mvloma_ros.ros.frames import Mounts, map_name
from mvloma_ros.system import Update

_MOST_DRAWN = 2000
"""Longer paths and graphs are thinned out to this many."""


class MapOutputs:
    def __init__(self, node: Node, settings: LoopClosureSettings) -> None:
        self._settings, self.mounts = settings, Mounts(node, settings)
        self._local_map = node.create_publisher(LocalMap, "mvloma/local_map", 10)
        self._neighbors = node.create_publisher(Neighbors, "mvloma/neighbors", 1)
        self._loops = node.create_publisher(Loop, "mvloma/loops", 50)
        self._pose = node.create_publisher(PoseStamped, "mvloma/pose", 10)
        self._path = node.create_publisher(Path, "mvloma/corrected_path", 1)
        self._graph = node.create_publisher(MarkerArray, "mvloma/graph", 1)
        self._drawn: tuple[object, ...] = ()
        self._updates = 0
        # Revisions start from the clock, so that they differ after a restart.
        self._first_revision = time.time_ns() // 1000

    def frame(self, metric: bool, detached: bool) -> str:
        return map_name(self._settings.map_frame, metric, detached)

    def publish(self, update: Update) -> None:
        local, self._updates = update.local_map, self._updates + 1
        local = replace(local, revision=self._first_revision + local.revision)
        newest, frame = local.keyframes[0], self.frame(local.metric, local.detached)
        header = header_message(make_message, newest.stamp_ns, self.mounts.camera)
        snapshots = [snapshot_message(make_message, snapshot) for snapshot in update.suggested]
        version = Neighbors.FORMAT_VERSION
        self._neighbors.publish(
            Neighbors(header=header, format_version=version, keyframes=snapshots)
        )
        self._local_map.publish(local_map_message(make_message, local, frame, self.mounts.camera))
        if local.metric or len(local.keyframes) > 1:  # one view alone has no pose to speak of
            (pose,) = self._poses(
                frame, local.metric, [(newest.stamp_ns, newest.world_from_camera)]
            )
            self._pose.publish(pose)
        for loop in update.loops:
            message = Loop(
                header=header_message(make_message, loop.center.stamp_ns, loop.center.frame_id),
                format_version=Loop.FORMAT_VERSION,
                neighbor_run_id=loop.edge.neighbor.run_id,
                edge=edge_message(make_message, loop.center, loop.edge),
            )
            self._loops.publish(message)

    def draw(self, mapper: Mapper, newest: MapKeyframe) -> None:
        """That keyframe's submap, if someone listens who has not seen it yet."""
        atlas, metric = mapper.atlas, newest.submap in mapper.atlas.metric
        frame = self.frame(metric, not mapper.is_home(newest.submap))
        listeners = [p.get_subscription_count() for p in (self._path, self._graph)]
        numbers, state = (
            atlas.submaps[newest.submap],
            (mapper.bends, newest.key, self._updates * bool(mapper.recent), listeners),
        )
        if state == self._drawn or len(numbers) < 2:
            return
        self._drawn, header = state, header_message(make_message, newest.stamp_ns, frame)
        if listeners[0]:
            keys = next((keys for keys in atlas.trajectories() if newest.key in keys), [newest.key])
            poses = self._poses(frame, metric, atlas.stamped_poses(_thinned(keys)))
            self._path.publish(Path(header=header, poses=poses))
        if listeners[1]:
            places = {n: atlas.keyframes[n].world_from_camera.translation for n in numbers}
            shown = _thinned(list(places.values()))
            markers = [_marker(header, "keyframes", Marker.SPHERE_LIST, 0.03, shown)]
            links = [(a, b, x.loop) for a in numbers for b, x in atlas.links[a].items() if a < b]
            for name, loop, width in ("edges", False, 0.003), ("loops", True, 0.01):
                drawn = _thinned([link for link in links if link[2] == loop])
                ends = (places[number] for link in drawn for number in link[:2])
                markers.append(_marker(header, name, Marker.LINE_LIST, width, ends))
            self._graph.publish(MarkerArray(markers=markers))

    def _poses(self, frame: str, metric: bool, cameras: Iterable[tuple[int, Pose]]) -> list[Any]:
        mount = self.mounts.of(self.mounts.camera).at_scale(metric)
        return [stamped_pose(ns, frame, pose @ mount.camera_from_base) for ns, pose in cameras]


def _marker(header: Any, name: str, kind: int, size: float, places: Iterable[Array]) -> Any:
    red, green, blue = _COLOURS[name]
    colour = ColorRGBA(r=red, g=green, b=blue, a=1.0)
    marker = Marker(header=header, ns=name, type=kind, color=colour)
    marker.points = [xyz_message("Point", place) for place in places]
    marker.scale.x = size
    if kind == Marker.SPHERE_LIST:
        marker.scale.y = marker.scale.z = size
    return marker


_COLOURS = {"keyframes": (0.2, 0.6, 1.0), "edges": (0.5, 0.5, 0.5), "loops": (0.2, 0.9, 0.3)}


def _thinned(items: list[Any]) -> list[Any]:
    """The last always stays."""
    return items[:: -max(1, math.ceil(len(items) / _MOST_DRAWN))][::-1]
