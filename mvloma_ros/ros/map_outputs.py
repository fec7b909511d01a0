"""What the loop_closure node publishes."""

import math
import threading
from collections.abc import Iterable
from typing import Any

from geometry_msgs.msg import PoseStamped
from mvloma_msgs.msg import LocalMap, Loop, Neighbors
from nav_msgs.msg import Odometry, Path
from rclpy.node import Node
from std_msgs.msg import ColorRGBA
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import Marker, MarkerArray

from mvloma_ros.core.pose import Array, Pose
from mvloma_ros.core.settings import LoopClosureSettings
from mvloma_ros.io.images.decoding import stamp_ns
from mvloma_ros.io.messages.basics import header_message
from mvloma_ros.io.messages.edges import edge_message
from mvloma_ros.io.messages.local_maps import local_map_message
from mvloma_ros.io.messages.snapshots import snapshot_message
from mvloma_ros.mapping.mapper import Mapper
from mvloma_ros.ros.convert import (
    make_message,
    pose_of_message,
    stamped_pose,
    tf_message,
    xyz_message,
)
from mvloma_ros.ros.frames import Mounts, scaled_name
from mvloma_ros.ros.process import STEADY
from mvloma_ros.system import Update

_MOST_DRAWN = 2000
"""Longer paths and graphs are thinned out to this many."""
_ODOMETRY_KEPT = 256
_TF_SECONDS = 0.05


class MapOutputs:
    def __init__(self, node: Node, settings: LoopClosureSettings) -> None:
        self._settings, self.mounts = settings, Mounts(node, settings)
        self.camera_frame = ""
        self._local_map = node.create_publisher(LocalMap, "mvloma/local_map", 10)
        self._neighbors = node.create_publisher(Neighbors, "mvloma/neighbors", 1)
        self._loops = node.create_publisher(Loop, "mvloma/loops", 50)
        self._pose = node.create_publisher(PoseStamped, "mvloma/pose", 10)
        self._path = node.create_publisher(Path, "mvloma/corrected_path", 1)
        self._graph = node.create_publisher(MarkerArray, "mvloma/graph", 1)
        self._map_to_odom = _MapToOdom(node) if settings.publish_tf else None
        self._drawn: tuple[object, ...] = ()
        self._updates = 0

    def frame(self, mapper: Mapper) -> str:
        """Of the newest keyframe. A submap that has not joined the map must not pass for it."""
        submap, name = mapper.newest.submap, self._settings.map_frame
        name += "" if mapper.is_home(submap) else "_detached"
        return scaled_name(name, submap in mapper.atlas.metric)

    def publish(self, mapper: Mapper, update: Update) -> None:
        newest, frame, self._updates = mapper.newest, self.frame(mapper), self._updates + 1
        header = header_message(make_message, newest.stamp_ns, self.camera_frame)
        snapshots = [snapshot_message(make_message, snapshot) for snapshot in update.suggested]
        version = Neighbors.FORMAT_VERSION
        self._neighbors.publish(
            Neighbors(header=header, format_version=version, keyframes=snapshots)
        )
        if len(mapper.atlas.submaps[newest.submap]) > 1:
            self._local_map.publish(local_map_message(make_message, update.local_map, frame))
            (pose,) = self._poses(mapper, [(newest.stamp_ns, newest.world_from_camera)])
            self._pose.publish(pose)
            if self._map_to_odom:
                self._map_to_odom.follow(pose)
        for loop in update.loops:
            message = Loop(
                header=header_message(make_message, loop.center.stamp_ns, loop.center.frame_id),
                format_version=Loop.FORMAT_VERSION,
                neighbor_run_id=loop.edge.neighbor.run_id,
                edge=edge_message(make_message, loop.center, loop.edge),
            )
            self._loops.publish(message)

    def draw(self, mapper: Mapper) -> None:
        """The newest keyframe's submap, if someone listens who has not seen it yet."""
        atlas, newest, frame = mapper.atlas, mapper.newest, self.frame(mapper)
        listeners = [p.get_subscription_count() for p in (self._path, self._graph)]
        numbers, state = atlas.submaps[newest.submap], (self._updates, frame, listeners)
        if state == self._drawn or len(numbers) < 2:
            return
        self._drawn, header = state, header_message(make_message, newest.stamp_ns, frame)
        if listeners[0]:
            keys = next((keys for keys in atlas.trajectories() if newest.key in keys), [newest.key])
            poses = self._poses(mapper, atlas.stamped_poses(_thinned(keys)))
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

    def _poses(self, mapper: Mapper, cameras: Iterable[tuple[int, Pose]]) -> list[Any]:
        frame, metric = self.frame(mapper), mapper.newest.submap in mapper.atlas.metric
        mount = self.mounts.of(self.camera_frame, metric)
        return [stamped_pose(ns, frame, pose @ mount.camera_from_base) for ns, pose in cameras]


class _MapToOdom:
    """The transform that takes the tracker's pose of the newest keyframe to the map's."""

    def __init__(self, node: Node) -> None:
        self._node, self._lock = node, threading.Lock()
        self._tf = node.create_publisher(TFMessage, "/tf", 100)
        self._odometry: dict[int, Any] = {}
        self._pose: Any = None
        self._transform: tuple[str, str, Pose] | None = None
        node.create_subscription(Odometry, "mvloma/odometry", self._on_odometry, 50)
        node.create_timer(_TF_SECONDS, self._publish, clock=STEADY)

    def follow(self, pose: Any) -> None:
        with self._lock:
            self._pose = pose
            if not (odometry := self._odometry.get(stamp_ns(pose))):
                return
            correction = pose_of_message(pose.pose) @ pose_of_message(odometry.pose.pose).inverse()
            self._transform = pose.header.frame_id, odometry.header.frame_id, correction
        self._publish()

    def _on_odometry(self, odometry: Any) -> None:
        with self._lock:
            self._odometry[stamp_ns(odometry)] = odometry
            if len(self._odometry) > _ODOMETRY_KEPT:
                del self._odometry[next(iter(self._odometry))]
        if self._pose and stamp_ns(self._pose) == stamp_ns(odometry):
            self.follow(self._pose)

    def _publish(self) -> None:
        """Often, and dated ahead, so that a lookup at any keyframe's time finds it."""
        if self._transform:
            parent, child, pose = self._transform
            stamp = self._node.get_clock().now().nanoseconds + int(2e9 * _TF_SECONDS)
            self._tf.publish(tf_message(header_message(make_message, stamp, parent), child, pose))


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
