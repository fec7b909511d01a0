"""Writes summary.json, and report.html as one file that needs no network."""

import base64
import io
import json
from pathlib import Path

import numpy as np
from jinja2 import Environment, FileSystemLoader
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mvloma_ros.evaluation.metrics import Score
from mvloma_ros.evaluation.results_log import ResultsLog
from mvloma_ros.files import replacing

FILES = ("summary.json", "report.html")


def write_report(log: ResultsLog, folder: Path) -> None:
    summary = log.summary()
    charts = {}
    if log.score:
        charts["Edges within each pose error"] = _error_curve(log.score)
        charts["Pose error of each edge, in order"] = _errors_in_order(log.score)
    if log.times:
        charts["Time per stage"] = _stage_times(log)
    environment = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True)
    page = environment.get_template("report.html").render(
        summary=summary,
        charts={title: _svg_address(axes) for title, axes in charts.items()},
        pictures={p.keyframe_id: _address("image/jpeg", p.jpeg()) for p in log.pictures},
    )
    for name, text in zip(FILES, (json.dumps(summary, indent=2) + "\n", page), strict=True):
        with replacing(folder / name) as scratch:
            scratch.write_text(text, encoding="utf-8")


def _axes(across: str, up: str) -> Axes:
    axes = Figure(figsize=(4.4, 3.1), layout="constrained").subplots()
    axes.set(xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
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
