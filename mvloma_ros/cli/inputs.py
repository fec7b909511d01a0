"""The flags that choose a recording."""

import argparse
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from mvloma_ros.cli.flags import Parser
from mvloma_ros.core.errors import InputError
from mvloma_ros.core.settings import Settings
from mvloma_ros.io.calibration.cameras import is_rectified, read_camera, read_folder_camera
from mvloma_ros.io.recordings.bag import Bag, is_bag
from mvloma_ros.io.recordings.bag_recording import BagRecording
from mvloma_ros.io.recordings.dataset import DatasetRecording
from mvloma_ros.io.recordings.image_folder import ImageFolder, list_images
from mvloma_ros.io.recordings.layouts import find_dataset
from mvloma_ros.io.recordings.recording import DEFAULT_FPS, Recording
from mvloma_ros.io.recordings.video import Video, is_video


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
    path: Path,
    arguments: argparse.Namespace,
    settings: Settings | None = None,
    open_bag: Callable[[Path], Bag] = Bag,
) -> Recording:
    if not path.exists():
        raise InputError(f"{path} does not exist; give a bag, a folder or a video")
    settings, dataset = settings or Settings.model_validate({}), find_dataset(path)
    if arguments.fps and (is_bag(path) or dataset):
        raise InputError(f"{path} has its own times; drop --fps")
    if is_bag(path):
        return _from_bag(open_bag(path), arguments, settings)
    images = list_images(path) if path.is_dir() and not dataset else []
    if not (dataset or images or is_video(path)):
        raise InputError(
            f"{path} is not a bag (.mcap, .db3, .bag), a video, a folder of images, or a data set: "
            "a folder with rgb.txt, EuRoC's mav0, or KITTI's sequences/NN"
        )
    if arguments.image_topic or arguments.info_topic or arguments.depth_topic:
        raise InputError(f"{path} is not a bag, so it has no topics; drop the topic flags")
    rectified = is_rectified(settings.image_type, "")
    camera = read_camera(arguments.camera, rectified) if arguments.camera else None
    if dataset:
        return DatasetRecording(dataset, camera, arguments.depth, settings.depth_scale, rectified)
    if arguments.depth:
        raise InputError(f"{path} has no depth; drop --depth, or give a bag or a sequence folder")
    camera = camera or read_folder_camera(path, rectified)
    if images:
        return ImageFolder(images, camera, arguments.fps)
    return Video(path, camera, arguments.fps)


def _from_bag(bag: Bag, arguments: argparse.Namespace, settings: Settings) -> Recording:
    topic = bag.image_topic(arguments.image_topic)
    rectified = is_rectified(settings.image_type, topic)
    calibration = (
        read_camera(arguments.camera, rectified, topic)
        if arguments.camera
        else bag.info_topic(arguments.info_topic, topic)
    )
    with_depth = arguments.depth or arguments.depth_topic
    depth_topic = bag.depth_topic(arguments.depth_topic) if with_depth else ""
    return BagRecording(bag, topic, calibration, rectified, depth_topic, settings.depth_scale)
