"""The real node in one process, a camera and a subscriber in another, and DDS between them."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from support import sequence

from mvloma_ros.evaluation.metrics import score
from mvloma_ros.io.messages.edge_lines import read_edges
from mvloma_ros.io.recordings.trajectory import read_trajectory


@pytest.fixture
def play(isolated, tmp_path):
    def run(folder, span, rate, manner, *parameters):
        script, output = Path(__file__).with_name("play_folder.py"), tmp_path / "edges.jsonl"
        result = isolated(script, folder, span, rate, manner, output, *parameters)
        assert result.returncode == 0, result.stderr
        assert "Traceback" not in result.stderr
        records = read_edges(output)
        return records, score(records, read_trajectory(folder)), result.stdout + result.stderr

    return run


def test_real_frames_give_true_poses(play):
    _, result, _ = play(sequence("euroc_mh01"), "0:60", 3, "reliable")  # slow, so none is lost
    assert result.ok >= 20
    assert np.median(result.errors) < 2.5
    assert result.ok_but_wrong == 0


@pytest.mark.parametrize("manner", ["reliable", "best_effort", "latched"])
def test_rendered_frames_give_true_poses(play, folder, manner):
    _, result, log = play(folder, "0:10", 3, manner)
    assert result.ok >= 6
    assert np.median(result.errors) < 1
    assert re.search(r"mvloma-s runs on \S+.* in (bf16|fp32)", log)
    assert not re.search(r"(WARN|ERROR).*\[star_matcher]", log)


def test_depth_gives_metres(play, folder):
    records, _, _ = play(folder, "0:10", 3, "depth", "depth:=true")
    truth, last = read_trajectory(folder), records[-1]
    expected = truth.neighbor_from_center(last.center_stamp_ns, last.neighbor_stamp_ns).translation
    assert last.scale == "metric"
    assert np.linalg.norm(last.translation - expected) < 0.03 * np.linalg.norm(expected)


def test_bad_frames_are_reported_and_the_next_ones_work(play, folder):
    _, result, log = play(folder, "0:10", 3, "faulty", "windw:=3")
    assert "did you mean 'window'" in log
    assert "uncalibrated" in log
    assert "1 damaged, 1 uncalibrated" in log
    assert result.ok >= 3


def test_the_newest_frame_wins(play, folder, frames):
    records, _, log = play(folder, "0:10", 100, "reliable", "keyframe_motion:=0")
    assert records[-1].center_stamp_ns == frames[-1].stamp_ns
    counts = re.search(r"(\d+) images: (\d+) keyframes, (\d+) passed_over", log)
    images, keyframes, passed_over = map(int, counts.groups())
    assert images == keyframes + passed_over


def test_a_bad_parameter_stops_the_node_with_one_line(isolated):
    result = isolated("-m", "mvloma_ros", "run", "--ros-args", "-p", "window:=1")
    assert result.returncode == 2
    assert (
        result.stderr
        == "mvloma: error: setting window=1: Input should be greater than or equal to 2\n"
    )


def test_demo(isolated, tmp_path):
    result = isolated("-m", "mvloma_ros", "demo", "--output", tmp_path)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("pose error") >= 20
    assert not re.search("(?i)warn|error]", result.stdout + result.stderr)
    assert json.loads((tmp_path / "summary.json").read_text())["accuracy"]["auc@5"] > 85
    assert "data:image/jpeg" in (tmp_path / "report.html").read_text()


def test_spinning_keeps_nothing_from_one_callback_to_the_next(isolated):
    result = isolated(Path(__file__).with_name("busy_node.py"))
    assert result.returncode == 0, result.stderr
    assert int(result.stdout) < 200
