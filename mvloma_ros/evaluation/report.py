"""Writes summary.json, and report.html as one file that needs no network."""

import base64
import io
import json
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from mvloma_ros.core.files import replacing
from mvloma_ros.evaluation.metrics import Score
from mvloma_ros.evaluation.results_log import ResultsLog
from mvloma_ros.evaluation.trajectories import Outcome, aligned, positions
from mvloma_ros.io.recordings.trajectory import Trajectory

FILES = ("summary.json", "report.html")


def write_summary(log: ResultsLog, folder: Path) -> dict[str, Any]:
    summary = log.summary()
    with replacing(folder / "summary.json") as scratch:
        scratch.write_text(json.dumps(summary, indent=2) + "\n")
    return summary


def write_report(log: ResultsLog, folder: Path) -> None:
    summary = write_summary(log, folder)
    path = _trajectory(log.outcome, log.truth) if log.outcome and log.outcome.parts else None
    charts = {}
    if log.score:
        charts["Edges within each pose error"] = _error_curve(log.score)
        charts["Pose error of each edge, in order"] = _errors_in_order(log.score)
    if log.times:
        charts["Time per stage"] = _stage_times(log)
    environment = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True)
    page = environment.get_template("report.html").render(
        summary=summary,
        path=path and _svg_address(path),
        charts={title: _svg_address(axes) for title, axes in charts.items()},
        pictures={p.keyframe_id: _address("image/jpeg", p.jpeg()) for p in log.pictures},
    )
    with replacing(folder / "report.html") as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")


def _axes(across: str, up: str, size: tuple[float, float] = (4.4, 3.1)) -> Axes:
    axes = Figure(figsize=size, layout="constrained").subplots()
    axes.set(xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return axes


def _trajectory(outcome: Outcome, truth: Trajectory | None) -> Axes:
    """Seen along the axis on which it spreads least."""
    path, fit = positions(outcome.poses), truth and aligned(outcome.poses, truth, outcome.metric)
    path = fit.apply(path) if fit else path
    plane = sorted(np.argsort(np.ptp(path, axis=0))[1:])
    unit = "m" if fit or outcome.metric else "unscaled"
    across, up = (f"{'xyz'[axis]} ({unit})" for axis in plane)
    axes = _axes(across, up, (9, 5))
    if fit:
        axes.plot(*fit.truth[:, plane].T, color="0.7", linewidth=3, label="ground truth")
    if truth and (drifted := aligned(outcome.odometry, truth, outcome.metric)):
        odometry = drifted.apply(positions(outcome.odometry))[:, plane]
        axes.plot(*odometry.T, ":", color="C1", linewidth=1, label="odometry")
    if outcome.loops:
        ends = list(path[:, plane][np.array(outcome.loops)])
        axes.add_collection(LineCollection(ends, color="C2", linewidth=0.6, label="loop edges"))
    axes.plot(*path[:, plane].T, "o-", markevery=[0], color="C0", label="trajectory, from the dot")
    axes.set_aspect("equal", "datalim")
    axes.legend(loc="lower center", ncols=4, bbox_to_anchor=(0.5, 1), frameon=False)
    return axes


def _error_curve(score: Score) -> Axes:
    axes, limits = _axes("pose error (degrees)", "edges (%)"), np.linspace(0, 10, 201)
    axes.plot(
        limits, 100 * np.searchsorted(np.sort(score.errors), limits, "right") / len(score.errors)
    )
    axes.set(xlim=(0, 10), ylim=(0, 101))
    return axes


def _errors_in_order(score: Score) -> Axes:
    axes = _axes("edge", "degrees (180: no translation)")
    axes.semilogy(score.errors.clip(min=0.01), ".", markersize=3, rasterized=True)
    return axes


def _stage_times(log: ResultsLog) -> Axes:
    axes, stages = _axes("star", "milliseconds"), log.stage_times()
    axes.stackplot(np.arange(1, len(log.times) + 1), *stages.values(), labels=list(stages))
    axes.legend(loc="lower center", ncols=3, bbox_to_anchor=(0.5, 1), frameon=False)
    return axes


def _svg_address(axes: Axes) -> str:
    svg, figure = io.BytesIO(), axes.figure
    assert isinstance(figure, Figure)
    figure.savefig(svg, format="svg", dpi=200)
    return _address("image/svg+xml", svg.getvalue())


def _address(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"
