"""The same keyframes through each way in, and the costs that do not depend on keyframes."""

import io
import json
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import yaml
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from benchmarks.sequences import RealSequence
from mvloma_ros import StarMatcher
from mvloma_ros.cli.main import main
from mvloma_ros.core.frame import Frame
from mvloma_ros.core.settings import Settings, TrainingSettings
from mvloma_ros.frontend.motion import MotionGauge
from mvloma_ros.io.images.decoding import IMAGE_TYPES, INFO_TYPES
from mvloma_ros.training.loop import Trainer

_FRAMES = 30
_STEPS = 10
_RECIPE = Path(__file__).parents[1] / "config" / "train_s.yaml"


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def mvloma(*words: object) -> None:
    """In this process, so that Python's imports are not counted."""
    with redirect_stdout(io.StringIO()):
        assert main([str(word) for word in words]) == 0


def python(*words: object) -> None:
    subprocess.run([sys.executable, "-m", *map(str, words)], check=True, capture_output=True)


def write_bag(path: Path, frames: list[Frame], storage: StoragePlugin) -> Path:
    from rclpy.serialization import serialize_message

    from mvloma_ros.ros.convert import camera_messages

    store = get_typestore(Stores.ROS2_JAZZY)
    with Writer(path, version=8, storage_plugin=storage) as writer:
        topics = [
            writer.add_connection(f"/camera/{name}", types[0], typestore=store)
            for name, types in (("image_raw", IMAGE_TYPES), ("camera_info", INFO_TYPES))
        ]
        for frame in frames:
            for topic, message in zip(topics, camera_messages(frame), strict=True):
                writer.write(topic, frame.stamp_ns, serialize_message(message))
    return path


def write_inputs(sequence: RealSequence, frames: list[Frame], scratch: Path) -> dict[str, Path]:
    folder = scratch / "folder"
    folder.mkdir()
    for name in ("images", "camera.yaml"):
        (folder / name).symlink_to((sequence.folder / name).resolve())
    (folder / "rgb.txt").write_text("".join(f"{f.stamp_ns / 1e9:.6f} {f.name}\n" for f in frames))
    mcap = write_bag(scratch / "mcap", frames, StoragePlugin.MCAP)
    python("rosbags.convert", "--src", mcap, "--dst", scratch / "ros1.bag")
    sqlite = write_bag(scratch / "sqlite", frames, StoragePlugin.SQLITE3)
    return {
        "a folder": folder,
        "mcap": mcap,
        "sqlite3": sqlite,
        "a ROS 1 bag": scratch / "ros1.bag",
    }


def slide_window(model: str, frames: list[Frame]) -> None:
    matcher, window = StarMatcher(model), []
    for frame in frames:
        center = matcher.extract(frame.image)
        matcher.match(center, window)
        window = [center, *window[:6]]


def training_step(scratch: Path) -> float:
    """The shipped recipe's, with drawn textures. The first run compiles the renderer."""
    recipe = yaml.safe_load(_RECIPE.read_text()) | {"textures": None, "tiles": 20, "views": [4]}
    for steps in (1, _STEPS):
        Trainer(TrainingSettings(**recipe | {"steps": steps}), scratch / f"run{steps}").run()
    last = (scratch / f"run{_STEPS}" / "log.jsonl").read_text().splitlines()[-1]
    return json.loads(last)["seconds"] / _STEPS


def idle_frame(data: Path) -> float:
    """The median over the frames of a drone's flight that make no keyframe."""
    gauge, times = MotionGauge(Settings().keyframe_motion), []
    for image in [entry.load().image for entry in RealSequence(data / "euroc_mh01").entries]:
        start = time.perf_counter()
        if not gauge.is_keyframe(image):
            times.append(time.perf_counter() - start)
    return float(np.median(times))


def report(models: list[str], data: Path) -> None:
    def row(name: str, took: float) -> None:
        print(f"| {name} | {1e3 * took:.{int(took < 0.01)}f} |", flush=True)

    model, sequence = models[0], RealSequence(data / "tum_fr1_xyz")
    frames = [entry.load() for entry in sequence.entries[30 : 30 + _FRAMES]]
    flags = "--model", model, "--keyframe-motion", 0, "--overwrite", "--output"
    print(f"\n| `{model}` | ms |\n|---|---|")
    slide_window(model, frames[:8])
    row("A keyframe in Python, without poses", seconds(slide_window, model, frames) / _FRAMES)
    with TemporaryDirectory() as name:
        scratch = Path(name)
        inputs, names = write_inputs(sequence, frames, scratch), [f.name for f in frames]
        lines = (" ".join(names[max(0, n - 7) : n + 1][::-1]) for n in range(1, _FRAMES))
        (scratch / "stars.txt").write_text("\n".join(lines))
        stars = inputs["a folder"], "--stars", scratch / "stars.txt"
        took = seconds(mvloma, "match", *stars, *flags, scratch / "edges.jsonl")
        row("A keyframe in `mvloma match`", took / _FRAMES)
        for kind, path in inputs.items():
            took = seconds(mvloma, "replay", path, *flags, scratch / "replay")
            row(f"A keyframe in `mvloma replay` of {kind}", took / _FRAMES)
        row("A frame that is no keyframe", idle_frame(data))
        row("`mvloma --help`", min(seconds(python, "mvloma_ros", "--help") for _ in range(3)))
        row("A training step", training_step(scratch))
