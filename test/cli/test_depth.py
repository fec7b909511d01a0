"""Depth that is late, in another unit, or from another lens."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from spoiling import unregistered
from support import camera_topics, image_message, read_lines, write_bag, write_folder

from mvloma_ros.cli.main import main
from mvloma_ros.core.errors import InputError
from mvloma_ros.io.recordings.layouts.tum import Tum

FAST = "--depth", "--model", "mvloma-xs", "--no-slam"


def bag_with(path, frames, encode=lambda depth: (depth, "32FC1"), late_ns=0):
    def messages(frame):
        yield from camera_topics([replace(frame, depth=None)])
        yield (
            "/camera/depth/image_raw",
            image_message(*encode(frame.depth), frame.stamp_ns + late_ns),
        )

    return write_bag(path / "bag", [m for frame in frames[:5:2] for m in messages(frame)])


def assert_in_metres(folder, poses):
    lines = read_lines(folder / "edges.jsonl")
    assert [(line["status"], line["scale"]) for line in lines] == [("ok", "metric")] * 3
    metres = np.linalg.norm(poses[4].translation - poses[0].translation)
    assert np.linalg.norm(lines[-1]["translation"]) == pytest.approx(metres, rel=0.02)


@pytest.mark.parametrize("late_ms", [30, -70])
def test_depth_that_is_late_or_early_is_paired(mvloma, frames, poses, tmp_path, late_ms):
    mvloma(
        "replay", bag_with(tmp_path, frames, late_ns=late_ms * 10**6), "--output", tmp_path, *FAST
    )
    assert_in_metres(tmp_path, poses)


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ({"late_ns": 60 * 10**9}, "stamped 59.6 s after the image.*synchronise"),
        ({"encode": lambda depth: (0 * depth, "32FC1")}, "all holes"),
        ({"encode": lambda depth: (1000 * depth, "32FC1")}, "unit.*set depth_scale"),
        ({"encode": lambda depth: (100 * depth, "32FC1")}, "unit.*set depth_scale"),
        ({"encode": lambda depth: (depth.astype(np.uint16), "16UC1")}, "unit.*set depth_scale"),
    ],
    ids=["another clock", "holes", "float millimetres", "float centimetres", "whole metres"],
)
def test_unusable_depth_is_an_error_and_gives_no_result(refusal, frames, tmp_path, how, cause):
    bag, output = bag_with(tmp_path, frames, **how), tmp_path / "out"
    assert re.search(cause, refusal("replay", bag, "--output", output, *FAST))
    assert not output.exists()


def test_the_setting_gives_the_unit(mvloma, frames, poses, tmp_path):
    bag = bag_with(tmp_path, frames, lambda depth: (1000 * depth, "32FC1"))
    mvloma("replay", bag, "--output", tmp_path, "--depth-scale", 1000, *FAST)
    assert_in_metres(tmp_path, poses)


def test_depth_that_stops_is_named(mvloma, frames, tmp_path, caplog):
    shown = [frame if n < 2 else replace(frame, depth=None) for n, frame in enumerate(frames[:6])]
    mvloma("replay", write_bag(tmp_path / "bag", camera_topics(shown)), "--output", tmp_path, *FAST)
    assert "4 of 6 images have no depth" in caplog.text


@pytest.mark.parametrize(
    ("header", "scale"),
    [
        ("# depth_scale 1e3", 1000),
        ("# depth_scale: 5.0E+03 (values a metre)", 5000),
        ('"# depth_scale=0.5",,', 0.5),
        ("# depth maps\n# file: 'rgbd_dataset_freiburg1_xyz.bag'", 5000),
        ("# depth_scale 5,000", "gives '5,000'"),
        ("# depth_scale -1", "gives '-1'"),
        ("# nothing", "does not give its scale"),
    ],
)
def test_a_folders_depth_scale_is_read_whole_or_refused(folder, tmp_path, header, scale):
    shutil.copy(folder / "depth/0.png", tmp_path)
    (tmp_path / "depth.txt").write_text(f"{header}\n1.0 0.png\n")
    if isinstance(scale, str):
        with pytest.raises(InputError, match=scale):
            Tum(tmp_path).depths(0)
    else:
        assert Tum(tmp_path).depths(0).units_per_metre == scale


@pytest.mark.parametrize(("zoom", "shift"), [(0.7, 15), (1, 50)])
def test_unregistered_depth_is_set_aside_and_named(mvloma, capsys, desk, tmp_path, zoom, shift):
    shown = [unregistered(frame, zoom, shift) for frame in desk.frames[:16]]
    write_folder(source := tmp_path / "in", shown, desk.poses[:16])
    mvloma("replay", source, "--output", tmp_path, *FAST)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert re.search("triangulated depths.*registered", summary["findings"][0]["text"])
    assert summary["status"]["ok"] <= 3
    assert summary["accuracy"]["auc@5"] > 50
    assert main(["doctor", str(source), *FAST[:3]]) == 2
    assert re.search("problem +depth .*registered", capsys.readouterr().out)


def test_registered_depth_of_a_real_sensor_passes(mvloma, desk, tmp_path):
    write_folder(tmp_path / "in", desk.frames[:16], desk.poses[:16])
    printed = mvloma("doctor", tmp_path / "in", *FAST[:3])
    assert re.search("ok +picture .*\nok +depth", printed)
