import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from rosbags.rosbag2 import StoragePlugin
from support import camera_topics, pose, pose_message, read_lines, sequence, write_bag

from mvloma_ros.cli.main import main
from mvloma_ros.frontend.pipeline import FrontEnd
from mvloma_ros.io.messages.edge_bag import read_edge_bag
from mvloma_ros.io.messages.edge_lines import read_edges
from mvloma_ros.io.recordings.bag import Bag
from mvloma_ros.io.recordings.dataset import DatasetRecording
from mvloma_ros.io.recordings.layouts.tum import Tum


def unnamed(folder):
    return [
        line | {"center": None, "neighbor": None} for line in read_lines(folder / "edges.jsonl")
    ]


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


@pytest.fixture(scope="module")
def replayed(folder, tmp_path_factory):
    output = tmp_path_factory.mktemp("replayed")
    assert (
        main(["replay", str(folder), "--output", str(output), "--output-bag", str(output / "bag")])
        == 0
    )
    return output


def test_replay_scores_a_rendered_folder(replayed):
    found = summary(replayed)
    assert found["frames"] == 10
    assert found["accuracy"]["edges"] == len(unnamed(replayed)) >= 10
    assert found["accuracy"]["auc@5"] > 85
    assert found["settings"]["model"] == "mvloma-s"
    assert {line["scale"] for line in unnamed(replayed)} == {"star"}


def test_the_report_is_one_offline_file(replayed):
    addresses = re.findall(r'(?:src|href)="([^;"]*)', (replayed / "report.html").read_text())
    assert set(addresses) == {"data:image/svg+xml", "data:image/jpeg"}
    assert addresses.count("data:image/svg+xml") == 4


def test_each_run_gives_the_same_bytes(mvloma, folder, replayed, tmp_path):
    mvloma("replay", folder, "--output", tmp_path)
    assert (tmp_path / "edges.jsonl").read_bytes() == (replayed / "edges.jsonl").read_bytes()


def test_the_output_bag_holds_the_same_edges(mvloma, folder, replayed):
    loose = {"center", "neighbor", "parallax_degrees"}
    from_bag, from_lines = (
        read_edge_bag(Bag(replayed / "bag")),
        read_edges(replayed / "edges.jsonl"),
    )
    assert [r.model_dump(exclude=loose) for r in from_bag] == [
        r.model_dump(exclude=loose) for r in from_lines
    ]
    assert mvloma("evaluate", replayed / "bag", folder) == mvloma("evaluate", replayed, folder)


@pytest.mark.parametrize("storage", StoragePlugin)
def test_a_bag_with_a_body_pose_topic_equals_the_folder(
    mvloma, frames, poses, replayed, tmp_path, storage
):
    mount = pose([-90, 0, -90], [0.3, 0, 0.5])
    bodies = [
        ("/odom", pose_message(p @ mount.inverse(), f.stamp_ns))
        for f, p in zip(frames, poses, strict=True)
    ]
    bag = write_bag(tmp_path / "bag", [*camera_topics(frames), *bodies], storage)
    truth = ["--ground-truth-topic", "/odom", "--body-from-camera", *mount.translation]
    mvloma("replay", bag, "--output", tmp_path, *truth, *(f"{q:.12f}" for q in mount.quat_xyzw))
    assert unnamed(tmp_path) == unnamed(replayed)
    assert summary(tmp_path)["accuracy"] == pytest.approx(summary(replayed)["accuracy"], abs=1e-4)


def test_tum_fr1_desk_as_folder_and_as_mcap(mvloma, tmp_path):
    desk = sequence("tum_fr1_desk")
    frames = (entry.load() for entry in DatasetRecording(Tum(desk)))
    mvloma("replay", desk, "--output", tmp_path / "folder")
    mvloma(
        "replay", write_bag(tmp_path / "bag", camera_topics(frames)), "--output", tmp_path / "mcap"
    )
    assert unnamed(tmp_path / "mcap") == unnamed(tmp_path / "folder")
    found = summary(tmp_path / "folder")
    assert found["frames"] == 307
    assert (found["trajectory"]["parts"], found["trajectory"]["ate"] < 0.015) == (1, True)
    assert found["accuracy"]["ok_edges"] > max(150, 0.5 * found["accuracy"]["edges"])
    assert found["trajectory"]["frame_poses"] == 307
    assert found["trajectory"]["frames_ate"] < 0.015
    assert found["accuracy"]["ok_but_wrong"] < 0.03 * found["accuracy"]["ok_edges"]


def test_depth_makes_edges_metric(mvloma, folder, frames, poses, tmp_path):
    mvloma("replay", folder, "--depth", "--output", tmp_path / "folder")
    bag = write_bag(tmp_path / "bag", camera_topics(frames))
    mvloma("replay", bag, "--depth", "--output", tmp_path / "mcap")
    positions = {f.stamp_ns: p.translation for f, p in zip(frames, poses, strict=True)}
    for lines in unnamed(tmp_path / "folder"), unnamed(tmp_path / "mcap"):
        assert len(lines) >= 10
        for line in lines:
            metres = np.linalg.norm(
                positions[line["center_stamp_ns"]] - positions[line["neighbor_stamp_ns"]]
            )
            assert line["scale"] == "metric"
            assert np.linalg.norm(line["translation"]) == pytest.approx(metres, rel=0.02)


def test_a_damaged_frame_is_counted_and_its_name_stays_text(mvloma, folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "<b>copy")
    (copy / "images/1.png").write_bytes(b"rubbish")
    mvloma("replay", copy, "--output", tmp_path, "--window", 2)
    assert (summary(tmp_path)["frames"], list(summary(tmp_path)["unreadable"].values())) == (9, [1])
    assert "<b>" not in (tmp_path / "report.html").read_text()


def test_an_interrupted_replay_is_marked_partial(folder, replayed, tmp_path, monkeypatch):
    process = FrontEnd.process

    def interrupt_late(self, *given):
        if self.counts["frames"] == 6:
            raise KeyboardInterrupt
        return process(self, *given)

    monkeypatch.setattr(FrontEnd, "process", interrupt_late)
    assert main(["replay", str(folder), "--output", str(tmp_path)]) == 130
    assert summary(tmp_path)["partial"]
    assert unnamed(tmp_path) == unnamed(replayed)[: summary(tmp_path)["edges"]] != []


@pytest.mark.parametrize(
    ("flags", "fix"),
    [
        (["--model", "mvloma-xl"], "use mvloma-s"),
        (["--window", "1"], "window='1': Input should be greater than or equal to 2"),
        (["--windw", "3"], "see `mvloma replay --help`"),
        (["--device", "tpu"], "use auto, cpu"),
        (["--ground-truth", "nowhere.txt"], "cannot read nowhere.txt"),
        (["--camera", "nowhere.yaml"], "cannot read nowhere.yaml"),
        (["--image-topic", "/image"], "drop the topic flags"),
    ],
)
def test_a_wrong_flag_names_its_fix_and_overwrites_nothing(refusal, folder, tmp_path, flags, fix):
    (tmp_path / "edges.jsonl").write_text("earlier")
    assert fix in refusal("replay", folder, "--output", tmp_path, "--overwrite", *flags)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        ("edges.jsonl", "earlier")
    ]


def test_wrong_inputs_name_their_fix(refusal, folder, frames, replayed, tmp_path):
    output = ["--output", tmp_path / "out"]
    assert "add --overwrite" in refusal("replay", folder, "--output", replayed)
    assert "does not exist" in refusal("replay", tmp_path / "nowhere", *output)
    assert "rgb.txt" in refusal("replay", tmp_path, *output)
    both = [*camera_topics(frames[:1], "/left"), *camera_topics(frames[:1], "/right")]
    bag = write_bag(tmp_path / "stereo", both)
    assert "set --image-topic to one of /left" in refusal("replay", bag, *output)
    assert "/right/image_raw" in refusal("replay", bag, "--image-topic", "/rear", *output)
    assert "--camera" in refusal("replay", write_bag(tmp_path / "bare", both[:1]), *output)
    small = replace(
        frames[0],
        image=frames[0].image[:240],
        camera=replace(frames[0].camera, height=240),
        depth=None,
    )
    bag = write_bag(tmp_path / "small", camera_topics([small]))
    message = refusal("replay", bag, "--camera", folder / "camera.yaml", *output)
    assert "is 640x240 but the calibration is for 640x480" in message
    (tmp_path / "cut.mcap").write_bytes(next(bag.glob("*.mcap")).read_bytes()[:5000])
    assert "mcap recover" in refusal("replay", tmp_path / "cut.mcap", *output)
    assert not (tmp_path / "out").exists()
