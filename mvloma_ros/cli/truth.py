"""The flags that choose ground truth, and the frame of the robot that it tracks."""

import argparse
from collections.abc import Callable
from pathlib import Path

from mvloma_ros.cli.flags import Parser
from mvloma_ros.core.errors import InputError
from mvloma_ros.core.pose import Pose
from mvloma_ros.io.recordings.bag import Bag, is_bag
from mvloma_ros.io.recordings.bag_truth import read_mounts, read_pose_topic
from mvloma_ros.io.recordings.dataset import Dataset
from mvloma_ros.io.recordings.layouts import find_dataset
from mvloma_ros.io.recordings.pose_table import parse_pose, read_pose_table
from mvloma_ros.io.recordings.trajectory import Trajectory

_OPTICAL = {"the camera's optical frame": Pose.identity()}


def add_truth_flags(parser: Parser) -> None:
    group = parser.add_argument_group("ground truth")
    group.add_argument("--ground-truth", type=Path, help="a file of poses, a data set or a bag")
    group.add_argument("--ground-truth-topic", default="", help="a pose or odometry topic")
    group.add_argument(
        "--body-from-camera",
        nargs=7,
        metavar=("TX", "TY", "TZ", "QX", "QY", "QZ", "QW"),
        help="the camera's optical frame in the frame that the ground truth tracks. "
        "Default: as the bag's TF or the data set has it.",
    )


def open_truth(
    arguments: argparse.Namespace,
    recording: Path,
    camera_axes: str = "auto",
    open_bag: Callable[[Path], Bag] = Bag,
) -> dict[str, Trajectory]:
    """The camera's true path, for each frame that the ground truth may track; empty without one.

    By default it is a data set's own, or the named topic of the input bag.
    """
    source, topic = arguments.ground_truth or recording, arguments.ground_truth_topic
    dataset, tracked = find_dataset(source), ""
    if topic and not is_bag(source):
        raise InputError(f"{source} is not a bag, so it has no topics; drop --ground-truth-topic")
    if dataset:
        poses = dataset.world_from_body()
    elif not topic and (source / "groundtruth.txt").is_file():
        poses = read_pose_table(source / "groundtruth.txt")
    elif is_bag(source) and (topic or arguments.ground_truth):
        poses, tracked = read_pose_topic(open_bag(source), topic)
    else:
        poses = read_pose_table(source) if arguments.ground_truth and not source.is_dir() else []
    if not poses:
        if arguments.ground_truth:
            raise InputError(f"{source} holds no ground truth; give --ground-truth a file of poses")
        if arguments.body_from_camera:
            raise InputError("--body-from-camera needs --ground-truth or --ground-truth-topic")
        return {}
    if arguments.body_from_camera:
        mounts = {"the frame of --body-from-camera": parse_pose(arguments.body_from_camera)}
    elif dataset:
        mounts = _dataset_mount(dataset)
    elif bags := [path for path in (recording, source) if is_bag(path)]:
        found = (
            read_mounts(open_bag(b), arguments.image_topic, tracked, camera_axes) for b in bags
        )
        mounts = next(filter(None, found), {})
        mounts = mounts if tracked and mounts else _OPTICAL | mounts
    else:
        # EuRoC's file lies in a folder of its data set.
        near = find_dataset(recording) or find_dataset(source.absolute().parent.parent)
        mounts = _OPTICAL | (_dataset_mount(near) if near else {})
    return {frame: Trajectory(poses, mount) for frame, mount in mounts.items()}


def _dataset_mount(dataset: Dataset) -> dict[str, Pose]:
    return {"the data set's body frame": dataset.body_from_sensor(dataset.cameras[0])}
