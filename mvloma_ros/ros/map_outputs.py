"""What the loop_closure node publishes."""

import math
from collections.abc import Iterable
from typing import Any

from geometry_msgs.msg import PoseStamped
from mvloma_msgs.msg import Loop
from nav_msgs.msg import Odometry, Path
from rclpy.node import Node
from std_msgs.msg import ColorRGBA
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import Marker, MarkerArray

from mvloma_ros.backend.loop_closer import LoopCloser
from mvloma_ros.core.pose import Pose
from mvloma_ros.core.published import Key, PublishedKeyframe
from mvloma_ros.core.settings import LoopClosureSettings
from mvloma_ros.io.images.decoding import stamp_ns
from mvloma_ros.io.messages.edges import header_message
from mvloma_ros.ros.convert import (
    make_message,
    pose_of_message,
    stamped_pose,
    tf_message,
    xyz_message,
)
from mvloma_ros.ros.frames import Mounts, scaled_name
from mvloma_ros.ros.process import STEADY

_MOST_DRAWN = 2000
"""Longer paths and graphs are thinned out to this many."""
_ODOMETRY_KEPT = 256
_TF_SECONDS = 0.05


class MapOutputs:
    def __init__(self, node: Node, settings: LoopClosureSettings, closer: LoopCloser) -> None:
        self._node, self._settings, self._closer = node, settings, closer
        self.mounts = Mounts(node, settings)
        self._loops = node.create_publisher(Loop, "mvloma/loops", 50)
        self._pose = node.create_publisher(PoseStamped, "mvloma/pose", 10)
        self._path = node.create_publisher(Path, "mvloma/corrected_path", 1)
        self._graph = node.create_publisher(MarkerArray, "mvloma/graph", 1)
        self._drawn: tuple[object, ...] = ()
        self._odometry: dict[int, Any] = {}
        self._correction: tuple[str, str, Pose] | None = None
        if settings.publish_tf:
            self._tf = node.create_publisher(TFMessage, "/tf", 100)
            node.create_subscription(Odometry, "mvloma/odometry", self._on_odometry, 50)
            node.create_timer(_TF_SECONDS, self._publish_correction, clock=STEADY)

    def frame(self, key: Key) -> str:
        """A part that has not joined the map must not pass for it."""
        part, name = self._closer.graph.nodes[key].part, self._settings.map_frame
        name += "" if self._closer.is_home(part) else "_detached"
        return scaled_name(name, self._closer.graph.is_metric(part))

    def publish_loop(self, center: PublishedKeyframe, neighbor: Key, edge: Any) -> None:
        header = header_message(make_message, center.stamp_ns, center.frame_id)
        self._loops.publish(
            Loop(
                header=header,
                format_version=Loop.FORMAT_VERSION,
                neighbor_run_id=neighbor.run_id,
                edge=edge,
            )
        )

    def publish_pose(self, newest: PublishedKeyframe) -> None:
        if len(self._closer.graph.parts[self._closer.graph.nodes[newest.key].part]) > 1:
            self._pose.publish(self._poses(newest, [newest.key])[0])

    def draw(self, newest: PublishedKeyframe) -> None:
        """The part that holds `newest`, if someone listens who has not seen it yet."""
        graph, listeners = (
            self._closer.graph,
            [p.get_subscription_count() for p in (self._path, self._graph)],
        )
        self._correct(newest)
        part, frame = graph.parts[graph.nodes[newest.key].part], self.frame(newest.key)
        state = newest.key, len(part), len(self._closer.loops), frame, listeners
        if state == self._drawn or len(part) < 2:
            return
        self._drawn, header = state, header_message(make_message, newest.stamp_ns, frame)
        if listeners[0]:
            keys = _thinned(sorted(key for key in part if key.run_id == newest.key.run_id))
            self._path.publish(Path(header=header, poses=self._poses(newest, keys)))
        if listeners[1]:
            links = graph.links(part)
            markers = [
                self._marker(header, "keyframes", Marker.SPHERE_LIST, 0.03, _thinned(list(part)))
            ]
            for name, loop, width in ("edges", False, 0.003), ("loops", True, 0.01):
                drawn = _thinned([link for link in links if link.loop == loop])
                ends = (key for link in drawn for key in (link.center, link.neighbor))
                markers.append(self._marker(header, name, Marker.LINE_LIST, width, ends))
            self._graph.publish(MarkerArray(markers=markers))

    def _poses(self, newest: PublishedKeyframe, keys: list[Key]) -> list[Any]:
        graph, frame = self._closer.graph, self.frame(newest.key)
        mount = self.mounts.of(newest.frame_id, graph.is_metric(graph.nodes[newest.key].part))
        nodes = (graph.nodes[key] for key in keys)
        return [
            stamped_pose(n.stamp_ns, frame, n.part_from_camera @ mount.camera_from_base)
            for n in nodes
        ]

    def _marker(self, header: Any, name: str, kind: int, size: float, keys: Iterable[Key]) -> Any:
        red, green, blue = _COLOURS[name]
        places = (self._closer.graph.nodes[key].part_from_camera.translation for key in keys)
        marker = Marker(
            header=header, ns=name, type=kind, color=ColorRGBA(r=red, g=green, b=blue, a=1.0)
        )
        marker.points = [xyz_message("Point", place) for place in places]
        marker.scale.x = size
        if kind == Marker.SPHERE_LIST:
            marker.scale.y = marker.scale.z = size
        return marker

    def _on_odometry(self, odometry: Any) -> None:
        self._odometry[stamp_ns(odometry)] = odometry
        if len(self._odometry) > _ODOMETRY_KEPT:
            del self._odometry[next(iter(self._odometry))]

    def _correct(self, newest: PublishedKeyframe) -> None:
        """The transform that takes the tracker's pose of this keyframe to ours."""
        if odometry := self._odometry.get(newest.stamp_ns):
            ours = pose_of_message(self._poses(newest, [newest.key])[0].pose)
            correction = ours @ pose_of_message(odometry.pose.pose).inverse()
            self._correction = self.frame(newest.key), odometry.header.frame_id, correction

    def _publish_correction(self) -> None:
        """Often, and dated ahead, so that a lookup at any keyframe's time finds it."""
        if self._correction:
            parent, child, pose = self._correction
            stamp = self._node.get_clock().now().nanoseconds + int(2e9 * _TF_SECONDS)
            self._tf.publish(tf_message(header_message(make_message, stamp, parent), child, pose))


_COLOURS = {"keyframes": (0.2, 0.6, 1.0), "edges": (0.5, 0.5, 0.5), "loops": (0.2, 0.9, 0.3)}


def _thinned(items: list[Any]) -> list[Any]:
    """The last always stays."""
    return items[:: -max(1, math.ceil(len(items) / _MOST_DRAWN))][::-1]
