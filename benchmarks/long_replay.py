"""`mvloma replay` on a bag of the usual length, and on one ten times as long."""

import argparse
import json
import os
import subprocess
import sys
import time
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer

from benchmarks.sequences import RealSequence
from mvloma_ros.io.messages.basics import header_message, info_message
from mvloma_ros.io.messages.edge_bag import typestore


def write_bag(path: Path, sequence: RealSequence, times: int) -> None:
    """The sequence to and fro, as raw images."""
    store, entries = typestore(), sequence.entries

    def make(name: str, **fields: object) -> object:
        return store.types[name](**fields)

    with Writer(path, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
        kinds = {"image_raw": "sensor_msgs/msg/Image", "camera_info": "sensor_msgs/msg/CameraInfo"}
        connections = [
            writer.add_connection(f"/camera/{n}", k, typestore=store) for n, k in kinds.items()
        ]
        for number, entry in enumerate(
            islice(cycle(entries + entries[::-1]), times * len(entries))
        ):
            stamp, pixels = 10**9 + number * 10**9 // 15, entry.load().image
            header, (height, width) = header_message(make, stamp, "camera"), pixels.shape
            layout = {"height": height, "width": width, "step": width, "is_bigendian": 0}
            image = make(
                kinds["image_raw"], header=header, encoding="mono8", data=np.ravel(pixels), **layout
            )
            for connection, message in zip(
                connections, (image, info_message(make, header, sequence.camera)), strict=True
            ):
                writer.write(connection, stamp, store.serialize_cdr(message, connection.msgtype))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the sequence folders")
    sequence = RealSequence(parser.parse_args().data / "tum_fr1_desk")
    print(
        "| Replay | Frames | Keyframes | Seconds | ms a keyframe | Peak MiB |\n" + "|---" * 6 + "|"
    )
    for times in 1, 10:
        with TemporaryDirectory() as scratch:
            write_bag(Path(scratch, "bag"), sequence, times)
            for name, flags in ("`--no-slam`", ["--no-slam"]), ("Defaults", []):
                command = [sys.executable, "-m", "mvloma_ros", "replay", f"{scratch}/bag", *flags]
                start = time.perf_counter()
                replay = subprocess.Popen(
                    [*command, "--output", scratch, "--overwrite"], stdout=sys.stderr
                )
                _, failed, usage = os.wait4(replay.pid, 0)
                seconds = time.perf_counter() - start
                if failed:
                    sys.exit("the replay failed")
                counts = json.loads(Path(scratch, "summary.json").read_text())
                print(
                    f"| {name} | {counts['frames']} | {counts['keyframes']} | {seconds:.0f} | "
                    f"{1e3 * seconds / counts['keyframes']:.0f} | {usage.ru_maxrss / 1024:.0f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
