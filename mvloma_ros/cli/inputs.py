"""The flags that choose a recording and its ground truth."""

import argparse
from pathlib import Path

from mvloma_ros.cli.flags import Parser
from mvloma_ros.errors import InputError
from mvloma_ros.io.bag import Bag, BagRecording, is_bag
from mvloma_ros.io.calibration import is_rectified, read_camera
from mvloma_ros.io.folder import SequenceFolder
from mvloma_ros.io.recording import Recording
from mvloma_ros.io.trajectory import Trajectory, parse_pose, read_trajectory


def add_recording_flags(parser: Parser) -> None:
    group = parser.add_argument_group("input")
    group.add_argument("--camera", type=Path, help="a ROS calibration file, instead of the input's")
    group.add_argument("--depth", action="store_true", help="use depth images: edges are metric")
    for name in ("image", "info", "depth"):
        group.add_argument(f"--{name}-topic", default="", help="needed if a bag has several")


def open_recording(
    path: Path, arguments: argparse.Namespace, image_type: str = "auto"
) -> Recording:
    if not path.exists():
        raise InputError(f"{path} does not exist; give a bag or a sequence folder")
    if is_bag(path):
        bag = Bag(path)
        topic = bag.image_topic(arguments.image_topic)
        rectified = is_rectified(image_type, topic)
        calibration = (
            read_camera(arguments.camera, rectified)
            if arguments.camera
            else bag.info_topic(arguments.info_topic, topic)
        )
        with_depth = arguments.depth or arguments.depth_topic
        depth_topic = bag.depth_topic(arguments.depth_topic) if with_depth else ""
        return BagRecording(bag, topic, calibration, rectified, depth_topic)
    if not (path / "rgb.txt").is_file():
        raise InputError(
            f"{path} is neither a bag (.mcap, .db3, .bag) nor a sequence folder, which lists "
            "`time path` lines in rgb.txt"
        )
    if arguments.image_topic or arguments.info_topic or arguments.depth_topic:
        raise InputError(f"{path} is a folder, so it has no topics; drop the topic flags")
    if not (arguments.camera or (path / "camera.yaml").is_file()):
        raise InputError(f"{path} has no camera.yaml; give a calibration with --camera")
    camera = read_camera(arguments.camera or path / "camera.yaml", is_rectified(image_type, ""))
    return SequenceFolder(path, camera, arguments.depth)


def add_truth_flags(parser: Parser) -> None:
    group = parser.add_argument_group("ground truth")
    group.add_argument("--ground-truth", type=Path, help="a TUM file, a sequence folder or a bag")
    group.add_argument("--ground-truth-topic", default="", help="a pose or odometry topic")
    group.add_argument(
        "--body-from-camera",
        nargs=7,
        metavar=("TX", "TY", "TZ", "QX", "QY", "QZ", "QW"),
        help="the camera's optical frame in the frame that the ground truth tracks",
    )


def open_truth(arguments: argparse.Namespace, recording: Path | None) -> Trajectory | None:
    """By default a sequence folder's own groundtruth.txt, or the named topic of the input bag."""
    source = arguments.ground_truth
    if (
        not source
        and recording
        and (arguments.ground_truth_topic or (recording / "groundtruth.txt").exists())
    ):
        source = recording
    if not source:
        if arguments.body_from_camera:
            raise InputError("--body-from-camera needs --ground-truth or --ground-truth-topic")
        return None
    body_from_camera = arguments.body_from_camera and parse_pose(arguments.body_from_camera)
    return read_trajectory(source, arguments.ground_truth_topic, body_from_camera)
