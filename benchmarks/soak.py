"""The three nodes at 30 Hz over DDS for a long time, with a camera that misbehaves."""

import argparse
import signal
import subprocess
import sys
import time
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.isolation import fetch_weights, isolated
from benchmarks.memory import mebibytes
from benchmarks.sequences import RealSequence
from mvloma_ros.cli.run import NODES
from mvloma_ros.core.frame import Frame
from mvloma_ros.io.images.decoding import stamp_ns

_RATE = 30
_ROUND = 60 * _RATE
"""The faults repeat every minute, so that all minutes compare."""
_BLACK = range(300, 360)
_SPOILT = {
    500: lambda image, _: setattr(image, "data", image.data[:1000]),
    550: lambda image, _: setattr(image, "height", 0),
    600: lambda image, _: setattr(image, "encoding", "h264"),
    650: lambda image, _: [setattr(image, side, 2**16) for side in ("width", "height")],
    700: lambda _, info: setattr(info, "k", np.zeros(9)),
    750: lambda _, info: setattr(info, "width", 1280),
    800: lambda image, _: setattr(image.header.stamp, "nanosec", 0),
}
_SPOILT_FRAMES = 10
_JUMPS = {1000: -30 * 10**9, 1200: 3600 * 10**9}
_RESTART = range(1400, 1490)
_GROWTH = 0.05
_LATENCY_GROWTH = 0.1
"""What the medians of two idle minutes can differ by."""


class Soak:
    def __init__(self, player: Any) -> None:
        from diagnostic_msgs.msg import DiagnosticArray
        from nav_msgs.msg import Odometry

        self.player, self.sent, self.minute, self.status = player, 0, 0, {}
        self.latency: dict[int, list[float]] = {}
        self.odometry: dict[int, list[float]] = {}
        self.memory: dict[str, dict[int, list[float]]] = {name: {} for name in NODES}
        self._in_flight: dict[int, float] = {}
        player.spin_until(lambda: player.is_connected(listeners=2), 900)
        pid = player.matcher.pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        self._pids = dict(zip(NODES, map(int, children), strict=True))
        player.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)
        player.create_subscription(Odometry, "mvloma/odometry", self._on_odometry, 100)

    def _on_diagnostics(self, report: Any) -> None:
        (status,) = report.status
        name = status.name.strip("/")
        self.status[name] = {value.key: value.value for value in status.values}
        self.memory[name].setdefault(self.minute, []).append(mebibytes("VmRSS", self._pids[name]))

    def _on_odometry(self, odometry: Any) -> None:
        delay = time.monotonic() - self._in_flight[stamp_ns(odometry)]
        self.odometry.setdefault(self.minute, []).append(1e3 * delay)

    def play(self, frames: list[Frame], minutes: int) -> None:
        from mvloma_ros.ros.convert import camera_messages

        player, stamp, due = self.player, 10**12, time.monotonic()
        for number, frame in zip(range(minutes * _ROUND), cycle(frames + frames[-2:0:-1])):
            self.minute, at = divmod(number, _ROUND)
            stamp, due = stamp + 10**9 // _RATE + _JUMPS.get(at, 0), due + 1 / _RATE
            for star in player.stars_until(due):
                delay = time.monotonic() - self._in_flight[stamp_ns(star)]
                self.latency.setdefault(self.minute, []).append(1e3 * delay)
            if at == _RESTART.start:
                player.close_camera()
            if at == _RESTART.stop:
                player.open_camera()
            if at in _RESTART:
                continue
            pixels = 0 * frame.image if at in _BLACK else frame.image
            image, info = camera_messages(replace(frame, stamp_ns=stamp, image=pixels))
            if spoil := _SPOILT.get(at - at % _SPOILT_FRAMES):
                spoil(image, info)
            self._in_flight[stamp_ns(image)] = time.monotonic()
            player.infos.publish(info)
            player.images.publish(image)
            self.sent += 1
        player.spin_until(lambda: False, 3)

    def report(self) -> bool:
        """Whether the nodes passed."""
        print(f"| Minute | Stars | Their ms | Poses | Their ms | {' | '.join(NODES)} | ")
        print("|---" * 8 + "|")
        for minute, delays in self.latency.items():
            cells = [minute + 1]
            for each in delays, self.odometry[minute]:
                cells += len(each), "{:.0f}, p99 {:.0f}".format(*np.quantile(each, [0.5, 0.99]))
            cells += [f"{np.median(self.memory[name][minute]):.0f} MiB" for name in NODES]
            print(f"| {' | '.join(map(str, cells))} |")
        matcher = self.status["star_matcher"]
        counts = {
            name: int(count) for name, count in matcher.items() if name.startswith("dropped_")
        }
        received, processed = int(matcher["received"]), int(matcher["processed"])
        print(f"sent {self.sent}, received {received}, processed {processed}, {counts}")
        print(f"tracker: {self.status['tracker']}\nloop_closure: {self.status['loop_closure']}")

        def growth(of: dict[int, list[float]]) -> float:
            return np.median(of[self.minute]) / np.median(of[1]) - 1

        node, start = self.player.matcher, time.monotonic()
        alive = node.poll() is None
        node.send_signal(signal.SIGINT)
        code, seconds = node.wait(), time.monotonic() - start
        checks = {
            "the nodes are alive": alive,
            f"Ctrl-C ends them in {seconds:.2f} s": code == 0 and seconds < 2,
            "every frame is accounted for": received == processed + sum(counts.values()),
            "no exception": not counts["dropped_error"],
        }
        for name, of in self.memory.items():
            checks[f"{name}'s memory is {growth(of):+.1%} on minute 2"] = abs(growth(of)) <= _GROWTH
        for name, of in ("stars", self.latency), ("poses", self.odometry):
            checks[f"the {name}' latency is {growth(of):+.1%} on minute 2"] = (
                growth(of) <= _LATENCY_GROWTH
            )
        for name, passed in checks.items():
            print(f"{'pass' if passed else 'FAIL'}: {name}")
        return all(checks.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the sequence folders")
    parser.add_argument("--model", default="mvloma-s")
    parser.add_argument("--minutes", type=int, default=20, help="at least 2")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.inside:
        fetch_weights(arguments.model)
        return subprocess.call(isolated("-m", "benchmarks.soak", *sys.argv[1:], "--inside"))
    from mvloma_ros.ros.player import running_node

    frames = [entry.load() for entry in RealSequence(arguments.data / "tum_fr1_xyz").entries]
    with running_node([f"model:={arguments.model}", "publish_tf:=true"], slam=True) as player:
        soak = Soak(player)
        soak.play(frames, arguments.minutes)
        return not soak.report()


if __name__ == "__main__":
    sys.exit(main())
