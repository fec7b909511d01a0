"""Whatever goes wrong in a replay, what was found is kept and the cause is named."""

import errno
import json
import os
import resource
import signal
from dataclasses import replace

import numpy as np
import pytest
from support import camera_topics, write_bag

from mvloma_ros import system
from mvloma_ros.cli.main import main
from mvloma_ros.core.files import appending
from mvloma_ros.io.maps.map_file import read_map
from mvloma_ros.io.messages.edge_lines import read_edges
from mvloma_ros.io.recordings.pose_table import read_pose_table
from mvloma_ros.loops.closer import LoopCloser

FAST = "--model", "mvloma-xs", "--window", 3, "--max-keypoints", 256


@pytest.fixture
def words(folder, tmp_path):
    (tmp_path / "maps").mkdir()
    flags = "--output", tmp_path, "--save-map", tmp_path / "maps/site.map", *FAST
    return [str(word) for word in ("replay", folder, *flags)]


def test_an_exception_in_the_back_end_keeps_what_was_mapped(words, tmp_path, monkeypatch):
    search = LoopCloser.search

    def fail(*_):
        raise RuntimeError("indeterminate system")

    monkeypatch.setattr(
        LoopCloser,
        "search",
        lambda closer, number: (fail if number == 4 else search)(closer, number),
    )
    monkeypatch.setattr(system, "adjusted", fail)
    with pytest.raises(RuntimeError, match="indeterminate"):
        main(words)
    assert len(read_map(tmp_path / "maps/site.map").keyframes) == 5
    assert len(read_pose_table(tmp_path / "trajectory.txt")) == 5
    assert json.loads((tmp_path / "summary.json").read_text())["partial"]


def test_a_folder_that_cannot_be_written_is_refused_first(refusal, folder, tmp_path):
    """Not even root can write in /proc."""
    line = refusal("replay", folder, "--output", tmp_path / "out", "--save-map", "/proc/site.map")
    assert "cannot write in /proc" in line
    assert not (tmp_path / "out").exists()
    assert "cannot write in /proc" in refusal("replay", folder, "--output", "/proc/out")


def test_a_map_whose_disk_fills_up_goes_beside_the_results(words, tmp_path, monkeypatch, capsys):
    savez = np.savez

    def cramped(file, **arrays):
        if "maps" in file.name.split(os.sep)[-2]:
            file.write(b"half")
            raise OSError(errno.ENOSPC, "No space left on device")
        savez(file, **arrays)

    monkeypatch.setattr(np, "savez", cramped)
    assert main(words) == 2
    assert "No space left" in capsys.readouterr().err
    assert len(read_map(tmp_path / "rescued.map").keyframes) > 5
    assert not list((tmp_path / "maps").iterdir())


def test_sigterm_lets_the_final_save_finish(words, tmp_path, monkeypatch):
    savez = np.savez
    monkeypatch.setattr(
        np, "savez", lambda *a, **k: signal.raise_signal(signal.SIGTERM) or savez(*a, **k)
    )
    assert main(words) == 130
    assert [path.name for path in (tmp_path / "maps").iterdir()] == ["site.map"]
    assert len(read_map(tmp_path / "maps/site.map").keyframes) > 5
    assert (tmp_path / "report.html").exists()


def test_a_full_disk_leaves_whole_lines(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with appending(tmp_path / "lines") as append:
        append("whole\n")
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
        try:
            with pytest.raises(OSError, match="lines"):
                append("this does not fit\n")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (tmp_path / "lines").read_text() == "whole\n"


def test_edges_that_end_in_half_a_line_are_read(mvloma, refusal, folder, tmp_path, caplog):
    mvloma("replay", folder, "--output", tmp_path, "--no-slam", *FAST)
    path = tmp_path / "edges.jsonl"
    whole = read_edges(path)
    path.write_text(path.read_text()[:-200])
    assert read_edges(path) == whole[:-1]
    assert "cut short" in caplog.text
    path.write_text(path.read_text() + "\n")
    assert f"line {len(whole)} is not an edge" in refusal("evaluate", path, folder)


@pytest.mark.parametrize(
    ("lens", "cause"), [({"fx": 3.6, "fy": 3.6}, "in pixels"), ({"cx": 0, "cy": 0}, "the middle")]
)
def test_replay_refuses_the_calibration_that_the_doctor_does(
    mvloma, refusal, frames, tmp_path, lens, cause
):
    shown = (replace(frame, camera=replace(frame.camera, **lens)) for frame in frames[:2])
    words = "replay", write_bag(tmp_path / "bag", camera_topics(shown)), "--output", tmp_path, *FAST
    assert cause in refusal(*words)
    assert "2 frames" in mvloma(*words, "--trust-calibration")


def test_a_recording_that_shows_nothing_is_an_error(frames, tmp_path, capsys):
    black = camera_topics(replace(frame, image=0 * frame.image) for frame in frames[:3])
    words = "replay", write_bag(tmp_path / "bag", black), "--output", tmp_path, *FAST
    assert main(list(map(str, words))) == 2
    assert "3 of 3 images are black; take off the lens cap" in capsys.readouterr().err
