"""The flags that choose a recording and its ground truth."""

import argparse
from contextlib import suppress
from pathlib import Path

from mvloma_ros.cli.flags import Parser
from mvloma_ros.errors import InputError
from mvloma_ros.io.bag import Bag, is_bag
from mvloma_ros.io.bag_recording import BagRecording
from mvloma_ros.io.calibration import is_rectified, read_camera
from mvloma_ros.io.folder import SequenceFolder
from mvloma_ros.io.image_folder import ImageFolder, list_images
from mvloma_ros.io.recording import DEFAULT_FPS, Recording
from mvloma_ros.io.trajectory import Trajectory, parse_pose, read_trajectory
from mvloma_ros.io.video import Video, is_video


def add_recording_flags(parser: Parser) -> None:
    group = parser.add_argument_group("input")
    group.add_argument(
        "--camera",
        type=Path,
        help="a ROS, OpenCV or Kalibr calibration file, instead of the input's; "
        "camchain.yaml:cam1 picks one of several cameras",
    )
    group.add_argument("--depth", action="store_true", help="use depth images: edges are metric")
    for name in ("image", "info", "depth"):
        group.add_argument(f"--{name}-topic", default="", help="needed if a bag has several")
    group.add_argument(
        "--fps",
        type=_frame_rate,
        help="the frame rate of an image folder or a video. "
        f"Default: its own times, or else {DEFAULT_FPS:g}.",
    )


def _frame_rate(word: str) -> float:
    with suppress(ValueError):
        if 0.001 <= float(word) <= 1e6:
            return float(word)
    raise argparse.ArgumentTypeError(f"'{word}' is not a frame rate from 0.001 to 1000000")


def open_recording(
    path: Path, arguments: argparse.Namespace, image_type: str = "auto"
) -> Recording:
    if not path.exists():
        raise InputError(f"{path} does not exist; give a bag, a folder or a video")
    listed = (path / "rgb.txt").is_file()
    if arguments.fps and (is_bag(path) or listed):
        raise InputError(f"{path} has its own times; drop --fps")
    if is_bag(path):
        return _open_bag(Bag(path), arguments, image_type)
    images = list_images(path) if path.is_dir() and not listed else []
    if not (listed or images or is_video(path)):
        raise InputError(
            f"{path} is not a bag (.mcap, .db3, .bag), a video, a folder of images, or a sequence "
            "folder, which lists `time path` lines in rgb.txt"
        )
    if arguments.image_topic or arguments.info_topic or arguments.depth_topic:
        raise InputError(f"{path} is not a bag, so it has no topics; drop the topic flags")
    if arguments.depth and not listed:
        raise InputError(f"{path} has no depth; drop --depth, or give a bag or a sequence folder")
    if not (arguments.camera or (path / "camera.yaml").is_file()):
        raise InputError(f"{path} has no camera.yaml; give a calibration with --camera")
    camera = read_camera(arguments.camera or path / "camera.yaml", is_rectified(image_type, ""))
    if listed:
        return SequenceFolder(path, camera, arguments.depth)
    if images:
        return ImageFolder(images, camera, arguments.fps)
    return Video(path, camera, arguments.fps)


def _open_bag(bag: Bag, arguments: argparse.Namespace, image_type: str) -> Recording:
    topic = bag.image_topic(arguments.image_topic)
    rectified = is_rectified(image_type, topic)
    calibration = (
        read_camera(arguments.camera, rectified, topic)
        if arguments.camera
        else bag.info_topic(arguments.info_topic, topic)
    )
    with_depth = arguments.depth or arguments.depth_topic
    depth_topic = bag.depth_topic(arguments.depth_topic) if with_depth else ""
    return BagRecording(bag, topic, calibration, rectified, depth_topic)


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
