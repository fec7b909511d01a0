"""Checks CUDA against the CPU, and measures the paper's cost table.

Needs only torch, NumPy, safetensors and this checkout: `python -m benchmarks.gpu`. `--models
mvloma-s` also needs its backbone, from the hub or a file. Without a GPU it runs at a small size.
"""

import argparse
import copy
import statistics
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mvloma_ros import StarMatcher
from mvloma_ros.core.architecture import Architecture
from mvloma_ros.networks.assignment import AssignmentHead
from mvloma_ros.networks.network import fold_for_inference
from mvloma_ros.networks.runtime import Runtime, choose_runtime
from mvloma_ros.networks.transformer import SelfBlock, StarTransformer, Update

PAPER = Architecture(width=512, layers=9, heads=8, head_width=64)


def milliseconds(work: Callable[[], object], device: torch.device, repeats: int = 9) -> float:
    """The median, after two warm-up runs."""
    times = []
    for _ in range(repeats + 2):
        start = time.perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[2:])


class Matcher(nn.Module):
    """The transformer and the assignment: descriptors [V, K, D] in, matches out."""

    def __init__(self, size: Architecture) -> None:
        super().__init__()
        self.transformer = StarTransformer(size)
        self.assignment = AssignmentHead(size.width)

    def tokens(self, descriptors: Tensor, positions: Tensor) -> Tensor:
        """[B, V, K, D] -> the same."""
        views = zip(
            descriptors.flatten(0, 1).split(8), positions.flatten(0, 1).split(8), strict=True
        )
        prepared = torch.cat([self.transformer.prepare(*view) for view in views])
        return self.transformer(prepared.view_as(descriptors), positions)

    def star(self, descriptors: Tensor, positions: Tensor) -> object:
        return self.assignment(self.tokens(descriptors[None], positions[None])).assign()

    def pairwise_loop(self, descriptors: Tensor, positions: Tensor) -> object:
        pairs = (slice(0, n + 1, n) for n in range(1, len(descriptors)))
        return [self.star(descriptors[pair], positions[pair]) for pair in pairs]

    def pairwise_batch(self, descriptors: Tensor, positions: Tensor) -> object:
        pairs = (torch.stack([t[:1].expand_as(t[1:]), t[1:]], 1) for t in (descriptors, positions))
        return [self.assignment(pair).assign() for pair in self.tokens(*pairs).split(1)]


def prepared(source: Matcher, runtime: Runtime, fold: bool, compiled: bool) -> Matcher:
    matcher = copy.deepcopy(source).eval().requires_grad_(False)
    if fold:
        fold_for_inference(matcher)
    if compiled:
        for module in matcher.modules():
            if isinstance(module, SelfBlock | Update):
                module.compile(dynamic=False)
    return matcher.to(runtime.device, runtime.dtype)


def check_matcher(runtime: Runtime) -> None:
    """The paper-size transformer on the device, against unfolded fp64 on the CPU."""
    source = Matcher(PAPER)
    descriptors, positions = torch.randn(1, 4, 128, PAPER.width), torch.rand(1, 4, 128, 2) * 2 - 1
    expected = copy.deepcopy(source).double().tokens(descriptors.double(), positions)
    for dtype, limit in (torch.float32, 1e-4), (runtime.dtype, 3e-2):
        matcher = prepared(source, Runtime(runtime.device, dtype), fold=True, compiled=False)
        found = matcher.tokens(descriptors.to(runtime.device, dtype), positions.to(runtime.device))
        error = float((found.cpu() - expected).norm() / expected.norm())
        print(f"Paper-size matcher, {dtype}: relative error {error:.1e}")
        assert error < limit


def shifted_views(count: int) -> list[np.ndarray]:
    """VGA crops of one random texture, each 9 px right of and 5 px below the last."""
    octaves = (torch.rand(1, 1, 6 * n, 8 * n).round() for n in (3, 9, 27))
    texture = sum(F.interpolate(octave, (720, 960), mode="bicubic") for octave in octaves)
    pixels = (texture[0, 0] * 70 + 20).clamp(0, 255).byte().numpy()
    return [pixels[5 * n : 5 * n + 480, 9 * n : 9 * n + 640] for n in range(count)]


def check_model(model: str, backbone_weights: str, runtime: Runtime) -> None:
    """A trained model from images to matches: against the CPU in fp32, and its time a keyframe."""
    center, *neighbors = shifted_views(8)
    neighbors[0] = neighbors[0][:200, :264]  # too small for 1024 keypoints, so it is padded
    load = partial(StarMatcher, model, backbone_weights=backbone_weights)

    def landings(matcher: StarMatcher) -> dict[tuple[int, bytes], np.ndarray]:
        return {
            (edge, start.tobytes()): end
            for edge, matches in enumerate(matcher.match(center, neighbors))
            for start, end in zip(matches.center_pixels, matches.neighbor_pixels, strict=True)
        }

    expected = landings(load(device="cpu", precision="fp32"))
    for precision, least in ("fp32", 0.97), ("auto", 0.8):
        matcher = load(device=str(runtime.device), precision=precision)
        found = landings(matcher)
        gaps = [
            np.linalg.norm(found[key] - expected[key]) for key in found.keys() & expected.keys()
        ]
        print(
            f"{model}, {matcher.runtime}: {len(gaps)} of the CPU's {len(expected)} matches, "
            f"a median of {np.median(gaps):.3f} px apart"
        )
        assert len(gaps) > least * len(expected)
        assert np.median(gaps) < 0.1
    window = [matcher.extract(view) for view in shifted_views(8)[1:]]
    extract = milliseconds(partial(matcher.extract, center), runtime.device, 31)
    both = milliseconds(partial(matcher.match, center, window), runtime.device, 31)
    print(f"{model}: {both:.1f} ms a keyframe of 8 views, {extract:.1f} of them for features")


def cost_table(runtime: Runtime, views: int, keypoints: int, compiled: bool) -> None:
    source, device = Matcher(PAPER), runtime.device
    descriptors = torch.randn(views, keypoints, PAPER.width, device=device, dtype=runtime.dtype)
    positions = torch.rand(views, keypoints, 2, device=device) * 2 - 1
    rows = [
        ("pairwise loop", Matcher.pairwise_loop, False, False),
        ("star", Matcher.star, True, False),
    ]
    if compiled:
        rows.append(("star, compiled", Matcher.star, True, True))
        rows.append(("pairwise batch, compiled", Matcher.pairwise_batch, True, True))
    print(f"\n{views} views, {keypoints} keypoints; peak memory includes weights and inputs")
    print("| Matcher | ms | Speed-up | Peak MiB |\n|---|---|---|---|")
    baseline = None
    for name, method, *options in rows:
        work = partial(method, prepared(source, runtime, *options), descriptors, positions)
        took, peak = milliseconds(work, device), "-"
        if device.type == "cuda":
            torch.cuda.reset_peak_memory_stats()
            work()
            peak = f"{torch.cuda.max_memory_allocated() / 2**20:.0f}"
        baseline = baseline or took
        print(f"| {name} | {took:.1f} | {baseline / took:.2f}x | {peak} |", flush=True)
        del work


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="*", default=["mvloma-xs"], help="models to check")
    parser.add_argument("--backbone-weights", default="", help="a local DINOv2-S, for mvloma-s")
    parser.add_argument("--no-compile", action="store_true", help="leave out the compiled rows")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    runtime = choose_runtime()
    on_gpu = runtime.device.type == "cuda"
    print(f"torch {torch.__version__} on {runtime}")
    check_matcher(runtime)
    for model in arguments.models:
        check_model(model, arguments.backbone_weights, runtime)
    views, keypoints = (25, 2048) if on_gpu else (4, 128)
    cost_table(runtime, views, keypoints, compiled=on_gpu and not arguments.no_compile)


if __name__ == "__main__":
    main()
