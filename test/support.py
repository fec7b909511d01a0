"""Builders of test inputs."""

import json
import os
import platform
import sys
from importlib import import_module
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
import yaml
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation

from mvloma_ros.cli.flags import Parser
from mvloma_ros.cli.inputs import add_recording_flags, open_recording
from mvloma_ros.core.errors import FrameError
from mvloma_ros.core.pose import Pose
from mvloma_ros.io.messages.basics import header_message, time_message, transform_message
from mvloma_ros.networks.catalogue import Model

DATA = Path(__file__).parents[2] / "shared" / "data"
STORE = get_typestore(Stores.ROS2_JAZZY)
FORMAT_1 = Path(__file__).parent / "data" / "format_1"
needs_kornia = pytest.mark.skipif(
    sys.version_info < (3, 11), reason="kornia 0.10 needs Python 3.11"
)
HAS_MUON = hasattr(torch.optim, "Muon")
SMALL = [
    *("train", "--no-compile", "--device", "cpu", "--tiles", 8, "--width", 96, "--height", 64),
    *("--keypoints", 32, "--images", 4, "--views", 2, 4),
    *(() if HAS_MUON else ("--optimizer", "adamw")),
]
TINY = [
    *(*SMALL, "--architecture.backbone", "none", "--architecture.channels", 8),
    *("--architecture.width", 32, "--architecture.layers", 2),
]


def load_network(model):
    return Model.find(model).network()


def unavailable(reason, to_be_had=True):
    """Skips the test. In CI, what could have been there and is not must not pass unseen."""
    if os.environ.get("CI") and to_be_had:
        pytest.fail(reason)
    pytest.skip(reason)


def sequence(name):
    if not (DATA / name).is_dir():
        unavailable(f"needs the real sequence {name} in ../shared/data", DATA.is_dir())
    return DATA / name


def released(version):
    if not (folder := DATA.parent / "released" / version).is_dir():
        unavailable(f"needs ../shared/released/{version}", DATA.is_dir())
    return folder


def ros_module(name):
    try:
        return import_module(name)
    except ModuleNotFoundError:
        has_wheels = (sys.platform, platform.machine()) == ("linux", "x86_64")
        unavailable(f"needs {name}", has_wheels)


def pose(rotvec_degrees, translation):
    rotation = Rotation.from_rotvec(rotvec_degrees, degrees=True).as_matrix()
    return Pose(rotation, np.array(translation, float))


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def write_camera(path, camera):
    content = {
        "image_width": camera.width,
        "image_height": camera.height,
        "camera_matrix": {"data": camera.matrix.ravel().tolist()},
        "distortion_model": camera.model,
        "distortion_coefficients": {"data": list(camera.distortion)},
    }
    path.write_text(yaml.safe_dump(content))


def write_folder(folder, frames, poses):
    """A sequence folder with depth and ground truth."""
    for name in ("images", "depth"):
        (folder / name).mkdir(parents=True)
    write_camera(folder / "camera.yaml", frames[0].camera)
    tables = {"rgb.txt": [], "depth.txt": ["# depth_scale 1000"], "groundtruth.txt": []}
    for number, (frame, world_from_camera) in enumerate(zip(frames, poses, strict=True)):
        seconds = f"{frame.stamp_ns / 1e9:.3f}"
        cv2.imwrite(str(folder / f"images/{number}.png"), frame.image)
        cv2.imwrite(str(folder / f"depth/{number}.png"), millimetres(frame.depth))
        tables["rgb.txt"].append(f"{seconds} images/{number}.png")
        tables["depth.txt"].append(f"{seconds} depth/{number}.png")
        numbers = [*world_from_camera.translation, *world_from_camera.quat_xyzw]
        tables["groundtruth.txt"].append(" ".join(map(str, [seconds, *numbers])))
    for name, lines in tables.items():
        (folder / name).write_text("\n".join(lines) + "\n")


def millimetres(depth):
    return np.where(depth < 65, depth * 1000, 0).round().astype(np.uint16)


def make(name, **fields):
    return STORE.types[name](**fields)


def header(stamp_ns):
    return make("std_msgs/msg/Header", stamp=time_message(make, stamp_ns), frame_id="camera")


def image_message(pixels, encoding, stamp_ns=0, padding=0, big_endian=False):
    stored = pixels.astype(pixels.dtype.newbyteorder(">" if big_endian else "<"), order="C")
    rows = np.pad(stored.reshape(len(pixels), -1).view(np.uint8), [(0, 0), (0, padding)])
    return make(
        "sensor_msgs/msg/Image",
        header=header(stamp_ns),
        height=pixels.shape[0],
        width=pixels.shape[1],
        encoding=encoding,
        is_bigendian=int(big_endian),
        step=rows.shape[1],
        data=rows.ravel(),
    )


def compressed_message(data, name="jpeg", stamp_ns=0):
    data = np.frombuffer(bytes(data), np.uint8)
    return make("sensor_msgs/msg/CompressedImage", header=header(stamp_ns), format=name, data=data)


def info_message(camera, stamp_ns=0, binning=0, roi=(0, 0, 0, 0)):
    region = dict(zip(("x_offset", "y_offset", "width", "height"), roi, strict=True))
    return make(
        "sensor_msgs/msg/CameraInfo",
        header=header(stamp_ns),
        height=camera.height,
        width=camera.width,
        distortion_model=camera.model,
        d=np.array(camera.distortion, float),
        k=camera.matrix.ravel(),
        r=np.eye(3).ravel(),
        p=np.c_[camera.matrix, np.zeros(3)].ravel(),
        binning_x=binning,
        binning_y=binning,
        roi=make("sensor_msgs/msg/RegionOfInterest", do_rectify=False, **region),
    )


def pose_message(world_from_body, stamp_ns):
    position = make(
        "geometry_msgs/msg/Point", **dict(zip("xyz", world_from_body.translation, strict=True))
    )
    turn = make(
        "geometry_msgs/msg/Quaternion", **dict(zip("xyzw", world_from_body.quat_xyzw, strict=True))
    )
    inner = make("geometry_msgs/msg/Pose", position=position, orientation=turn)
    return make("geometry_msgs/msg/PoseStamped", header=header(stamp_ns), pose=inner)


def transform(parent, child, parent_from_child):
    return make(
        "geometry_msgs/msg/TransformStamped",
        header=header_message(make, 0, parent),
        child_frame_id=child,
        transform=transform_message(make, parent_from_child),
    )


def camera_topics(frames, prefix="/camera"):
    """(topic, message) pairs, each image just before its CameraInfo, as many drivers send them."""
    for frame in frames:
        yield f"{prefix}/image_raw", image_message(frame.image, "mono8", frame.stamp_ns)
        yield f"{prefix}/camera_info", info_message(frame.camera, frame.stamp_ns)
        if frame.depth is not None:
            depth = image_message(millimetres(frame.depth), "16UC1", frame.stamp_ns)
            yield f"{prefix}/depth/image_raw", depth


def write_bag(
    path, messages, storage=StoragePlugin.MCAP, cut=(), other=None, compressed=False, times=int
):
    """The messages at the places in `cut` lose their second half. `other` is a further topic."""
    writer = Writer(path, version=8, storage_plugin=storage)
    if compressed:
        writer.set_compression(CompressionMode.FILE, CompressionFormat.ZSTD)
    with writer:
        connections = {}
        if other:
            writer.write(writer.add_connection("/other", **other), 0, bytes(8))
        for order, (topic, message) in enumerate(messages):
            kind = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=STORE)
            data = STORE.serialize_cdr(message, kind)
            writer.write(
                connections[topic], times(order), data[: len(data) // 2] if order in cut else data
            )
    return path


def recording(path, *flags):
    """What `mvloma replay` would read."""
    parser = Parser("replay")
    add_recording_flags(parser)
    return open_recording(path, parser.parse_args(list(map(str, flags))))


def drop_of(call, *arguments):
    """The FrameError that the call must raise, as `cause: message`."""
    with pytest.raises(FrameError) as caught:
        call(*arguments)
    return f"{caught.value.cause.value}: {caught.value}"


def write_video(path, images, codec, fps):
    """From grey or BGR images."""
    size, in_colour = images[0].shape[1::-1], images[0].ndim == 3
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), fps, size, in_colour)
    for image in images:
        writer.write(image)
    writer.release()
    return path
