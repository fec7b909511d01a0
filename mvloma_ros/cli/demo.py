"""mvloma demo"""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from mvloma_ros.cli.flags import Parser, check_free, needing_ros, read_settings
from mvloma_ros.core.errors import InputError
from mvloma_ros.core.frame import Grey
from mvloma_ros.core.pose import Pose
from mvloma_ros.core.settings import Settings
from mvloma_ros.core.star import StageTimes
from mvloma_ros.evaluation.metrics import NO_POSE, edge_error, score
from mvloma_ros.evaluation.report import FILES, write_report
from mvloma_ros.evaluation.results_log import ResultsLog
from mvloma_ros.frontend.star_picture import Spoke, StarPicture
from mvloma_ros.io.images.decoding import stamp_ns
from mvloma_ros.io.messages.edge_lines import EdgeRecord
from mvloma_ros.io.messages.edges import edge_record
from mvloma_ros.io.recordings.trajectory import Trajectory

_SCENE = 15
_FRAMES = 24
_RATE = 4.0


def main(words: Sequence[str]) -> None:
    parser = Parser("demo")
    parser.add_output("the folder for the report", required=False, default=Path("output/demo"))
    parser.add_settings(Settings)
    arguments = parser.parse_args(words)
    settings, folder = read_settings(Settings, arguments), arguments.output
    check_free(arguments, *(folder / name for name in ("edges.jsonl", *FILES)))
    with needing_ros():
        from mvloma_ros.ros.player import running_node
    from mvloma_ros.simulation.flight import Flight, pose_of, stamp_of

    flight = Flight(_SCENE)
    path = flight.path(_FRAMES)
    truth = Trajectory(
        ((stamp_of(n), pose_of(view)) for n, view in enumerate(path)), Pose.identity()
    )
    log = ResultsLog("the demo", settings.model_dump())
    parameters = [f"{name}:={json.dumps(value)}" for name, value in settings]
    lines = []
    # First, or the node would warn of a silent camera.
    frames = list(tqdm(flight.frames(path), "Rendering", _FRAMES, unit="frame", disable=None))
    images = {frame.stamp_ns: frame.image for frame in frames}
    # Its own namespace keeps the demo apart from any robot software on this machine.
    with running_node(parameters, f"/mvloma_demo_{os.getpid()}") as player:
        for star in player.play(frames, _RATE):
            records = [edge_record(edge) for edge in star.edges]
            for record in records:
                lines.append(record.model_dump_json() + "\n")
                print(_describe(record, edge_error(record, truth)))
            times = StageTimes(star.features_ms, star.matching_ms, star.poses_ms)
            log.add_star(records, times, _picture(star, records, images))
    if not log.records:
        raise InputError("the node published no edges; its log, above, may give the cause")
    log.score = score(log.records, truth)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "edges.jsonl").write_text("".join(lines))
    write_report(log, folder)
    print(f"{log.score}\nReport: {folder / 'report.html'}")


def _describe(record: EdgeRecord, error: float | None) -> str:
    return (
        f"keyframe {record.center_id:2} -> {record.neighbor_id:2}  {record.status.value:13} "
        f"{record.num_inliers:4} of {record.num_matches:4} matches fit"
        + ("" if error in (None, NO_POSE) else f"  pose error {error:5.2f} degrees")
    )


def _picture(star: Any, records: list[EdgeRecord], images: Mapping[int, Grey]) -> StarPicture:
    spokes = []
    for edge, record in zip(star.edges, records, strict=True):
        inliers = np.asarray(edge.inliers, bool)
        ours, theirs = (
            np.reshape(p, (-1, 2))[inliers] for p in (edge.center_pixels, edge.neighbor_pixels)
        )
        spokes.append(Spoke(images[record.neighbor_stamp_ns], ours, theirs, record.status.value))
    return StarPicture(star.center.id, images[stamp_ns(star)], spokes)
