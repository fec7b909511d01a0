"""Ground truth on a bag's topic, and where the bag's TF puts the camera on the robot."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from mvloma_ros.core.pose import Pose
from mvloma_ros.io.calibration.tf_tree import TfTree, plain
from mvloma_ros.io.images.decoding import stamp_ns
from mvloma_ros.io.messages.basics import pose_of_transform
from mvloma_ros.io.messages.edges import STAR_EDGES
from mvloma_ros.io.recordings.bag import Bag
from mvloma_ros.io.recordings.pose_table import parse_pose

_POSE_TYPES = (
    "geometry_msgs/msg/PoseStamped",
    "geometry_msgs/msg/PoseWithCovarianceStamped",
    "geometry_msgs/msg/TransformStamped",
    "nav_msgs/msg/Odometry",
)
_TF_TYPES = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")


def read_pose_topic(bag: Bag, topic: str) -> tuple[list[tuple[int, Pose]], str]:
    """The poses, and the frame that they track if the messages name it."""
    samples, tracked = [], ""
    for _, recorded_ns, message in bag.records(
        bag.choose(_POSE_TYPES, topic, "--ground-truth-topic")
    ):
        if message is not None:
            samples.append((stamp_ns(message), recorded_ns, _pose_of(message)))
            tracked = plain(getattr(message, "child_frame_id", ""))
    stamped = len({stamp for stamp, _, _ in samples}) > 1 or len(samples) == 1
    return [(stamp if stamped else recorded, pose) for stamp, recorded, pose in samples], tracked


def read_mounts(bag: Bag, image_topic: str, tracked: str, axes: str) -> dict[str, Pose]:
    """Each camera's optical frame in the frame `tracked`, or else in the root of its tree.

    The keys say which frames those are.
    """
    topics = [bag.image_topic(image_topic)] if image_topic else bag.picture_topics()
    firsts = (next(bag.messages(t), None) for t in topics or bag.topics_of([STAR_EDGES]))
    cameras = {plain(first[1].header.frame_id) for first in firsts if first}
    tree, mounts = TfTree(), {}
    static = [topic for topic in bag.topics_of(_TF_TYPES) if topic.endswith("tf_static")]
    tree.add(_transforms(bag, static))
    if any(tree.root(camera)[0] != tree.root(tracked or "base_link")[0] for camera in cameras):
        # ROS 1 robots, and some drivers, repeat their fixed transforms on /tf.
        tree.add(_unchanging(_transforms(bag, set(bag.topics_of(_TF_TYPES)) - set(static))))
    for camera in sorted(cameras):
        body = tracked or tree.root(camera)[0]
        if pose := tree.body_from_optical(body, camera, axes):
            kind = "body" if tree.has_body_axes(camera, axes) else "optical"
            mounts[f"{body}, with the camera at the {kind} frame {camera} by the bag's TF"] = pose
    return mounts


def _transforms(bag: Bag, topics: Iterable[str]) -> Iterator[Any]:
    return (stamped for _, message in bag.messages(*topics) for stamped in message.transforms)


def _unchanging(transforms: Iterable[Any]) -> list[Any]:
    firsts: dict[str, Any] = {}
    for stamped in transforms:
        first = firsts.setdefault(stamped.child_frame_id, stamped)
        if first is not None and first.transform != stamped.transform:
            poses = (pose_of_transform(each.transform) for each in (first, stamped))
            if not np.allclose(Pose.difference(*poses), 0, atol=1e-4):
                firsts[stamped.child_frame_id] = None
    return [first for first in firsts.values() if first is not None]


def _pose_of(message: Any) -> Pose:
    if hasattr(message, "transform"):
        t, q = message.transform.translation, message.transform.rotation
    else:
        pose = getattr(message.pose, "pose", message.pose)
        t, q = pose.position, pose.orientation
    return parse_pose([t.x, t.y, t.z, q.x, q.y, q.z, q.w])
