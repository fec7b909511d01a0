"""How a keyframe's time and memory grow with views, keypoints and image size."""

import ctypes
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from benchmarks.memory import mebibytes
from benchmarks.sequences import RealSequence
from mvloma_ros.core.frame import Frame
from mvloma_ros.core.settings import Settings
from mvloma_ros.frontend.solver import StarSolver

VGA, HD, UHD = (640, 480), (1280, 960), (3840, 2160)
CASES = [
    *((views, 1024, VGA) for views in (2, 4, 7, 13, 25)),
    *((8, keypoints, HD) for keypoints in (512, 1024, 2048, 4096)),
    (8, 1024, UHD),
]
_REPEATS = 4


def resized(frame: Frame, size: tuple[int, int]) -> Frame:
    camera, (x, y) = frame.camera, np.divide(size, frame.image.shape[::-1])
    focal = {"fx": camera.fx * x, "fy": camera.fy * y}
    middle = {"cx": (camera.cx + 0.5) * x - 0.5, "cy": (camera.cy + 0.5) * y - 0.5}
    camera = replace(camera, width=size[0], height=size[1], **focal, **middle)
    return replace(frame, image=cv2.resize(frame.image, size), camera=camera)


def measure(model: str, frames: list[Frame], keypoints: int) -> tuple[np.ndarray, float]:
    """The median times of the stages, and the peak memory beyond that of the loaded model."""
    solver = StarSolver(Settings(model=model, device="cpu", max_keypoints=keypoints))
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets this process's peak
    before = mebibytes("VmRSS")
    window, times = [solver.view(frame, 0) for frame in frames[: -_REPEATS - 1]], []
    for frame in frames[-_REPEATS - 1 :]:
        center = solver.view(frame, 0)
        times.append(list(vars(solver.solve(center, window).times).values()))
        window = [*window[1:], center]
    return np.median(times[1:], axis=0), mebibytes("VmHWM") - before


def report(models: list[str], data: Path) -> None:
    entries = RealSequence(data / "tum_fr1_xyz").entries[30:]
    print("\n| Views | Keypoints | Input | Features | Matching | Poses | Total ms | Peak MiB |")
    print("|---" * 8 + "|")
    for views, keypoints, size in CASES:
        frames = [resized(entry.load(), size) for entry in entries[: views + _REPEATS]]
        stages, memory = measure(models[0], frames, keypoints)
        cells = " | ".join(f"{value:.0f}" for value in (*stages, stages.sum(), memory))
        print(f"| {views} | {keypoints} | {size[0]}x{size[1]} | {cells} |", flush=True)
