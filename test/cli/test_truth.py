"""Ground truth that tracks the robot, and data sets as they are downloaded."""

import json
import re
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml
from support import camera_topics, header, make, pose, pose_message, sequence, transform, write_bag

from mvloma_ros.core.pose import BODY_FROM_OPTICAL
from mvloma_ros.io.recordings.layouts import find_dataset

FAST = "--model", "mvloma-xs"
MOUNT = pose([0, 15, 30], [0.3, 0.1, 0.5])
BASE_FROM_OPTICAL = MOUNT @ BODY_FROM_OPTICAL


@pytest.fixture(scope="module")
def shots(frames, poses):
    return list(zip(frames, poses, strict=True))[:7:2]


def assert_scored(folder):
    summary = json.loads((folder / "summary.json").read_text())
    assert summary["accuracy"]["edges"] == summary["accuracy"]["ok_edges"] == 6
    assert summary["accuracy"]["auc@5"] > 85
    assert summary["trajectory"]["ate"] < 0.01 * summary["trajectory"]["length"]
    return summary


def named_pose(world_from_body, stamp_ns):
    stamped = transform("world", "base_link", world_from_body)
    return replace(stamped, header=replace(header(stamp_ns), frame_id="world"))


@pytest.mark.parametrize(
    ("message", "tf_topic", "link", "tracked"),
    [
        (named_pose, "/tf_static", BASE_FROM_OPTICAL, BASE_FROM_OPTICAL),
        (named_pose, "/tf", MOUNT, BASE_FROM_OPTICAL),
        (pose_message, "/tf_static", BASE_FROM_OPTICAL, BASE_FROM_OPTICAL),
        (pose_message, "/tf_static", BASE_FROM_OPTICAL, pose([0] * 3, [0] * 3)),
    ],
    ids=["named", "a body frame on /tf", "unnamed", "unnamed, of the camera"],
)
def test_the_bags_tf_places_the_camera(mvloma, shots, tmp_path, message, tf_topic, link, tracked):
    tf = make("tf2_msgs/msg/TFMessage", transforms=[transform("base_link", "camera", link)])
    truth = [("/truth", message(p @ tracked.inverse(), f.stamp_ns)) for f, p in shots]
    images = camera_topics(frame for frame, _ in shots)
    bag = write_bag(tmp_path / "bag", [(tf_topic, tf), *images, *truth, (tf_topic, tf)])
    printed = mvloma("replay", bag, "--output", tmp_path, "--ground-truth-topic", "/truth", *FAST)
    assert_scored(tmp_path)
    assert mvloma("evaluate", tmp_path, bag) in printed


def test_truth_in_an_unknown_frame_is_suspected(mvloma, shots, tmp_path, caplog):
    truth = [("/truth", named_pose(p @ BASE_FROM_OPTICAL.inverse(), f.stamp_ns)) for f, p in shots]
    bag = write_bag(tmp_path / "bag", [*camera_topics(frame for frame, _ in shots), *truth])
    mvloma("replay", bag, "--output", tmp_path, "--ground-truth-topic", "/truth", *FAST)
    assert "If it tracks another frame, give --body-from-camera" in caplog.text


def test_a_folder_of_images_is_scored_by_the_file_in_it(mvloma, folder, shots, tmp_path):
    for name in "camera.yaml", "groundtruth.txt":
        shutil.copy(folder / name, tmp_path)
    for frame, _ in shots:
        cv2.imwrite(str(tmp_path / f"{frame.stamp_ns / 1e9:.3f}.png"), frame.image)
    mvloma("replay", tmp_path, "--output", tmp_path / "out", *FAST)
    assert_scored(tmp_path / "out")


def write_euroc(folder, shots):
    camera, truth = shots[0][0].camera, folder / "mav0/state_groundtruth_estimate0"
    (images := folder / "mav0/cam0/data").mkdir(parents=True)
    truth.mkdir()
    matrix = np.r_[np.c_[BASE_FROM_OPTICAL.rotation, BASE_FROM_OPTICAL.translation], np.eye(4)[3:]]
    sensor = {
        "T_BS": {"data": matrix.ravel().tolist()},
        "resolution": [640, 480],
        "camera_model": "pinhole",
        "intrinsics": np.array([camera.fx, camera.fy, camera.cx, camera.cy]).tolist(),
        "distortion_model": "radial-tangential",
        "distortion_coefficients": [0, 0, 0, 0],
    }
    (images.parent / "sensor.yaml").write_text(yaml.safe_dump(sensor))
    listed, states = ["#timestamp [ns],filename"], []
    for frame, world_from_camera in shots:
        cv2.imwrite(str(images / f"{frame.stamp_ns}.png"), frame.image)
        listed.append(f"{frame.stamp_ns},{frame.stamp_ns}.png")
        body = world_from_camera @ BASE_FROM_OPTICAL.inverse()
        numbers = frame.stamp_ns, *body.translation, *np.roll(body.quat_xyzw, 1), *[0] * 9
        states.append(",".join(map(str, numbers)))
    (images.parent / "data.csv").write_text("\r\n".join(listed))
    (truth / "data.csv").write_text("\n".join(states))
    return folder


def write_kitti(folder, shots):
    """Only the colour download: camera 2, which lies beside the camera that the poses track."""
    (images := folder / "sequences/07/image_2").mkdir(parents=True)
    (folder / "poses").mkdir()
    color_from_zero, rows = pose([0, 0, 0], [0.5, 0, 0]), []
    for number, (frame, world_from_camera) in enumerate(shots):
        cv2.imwrite(str(images / f"{number:06}.png"), frame.image)
        zero = world_from_camera @ color_from_zero
        rows.append(np.c_[zero.rotation, zero.translation].ravel())
    np.savetxt(folder / "poses/07.txt", rows)
    np.savetxt(images.parent / "times.txt", np.arange(len(shots)) / 10, "%e")
    projection = shots[0][0].camera.matrix @ np.c_[np.eye(3), color_from_zero.translation]
    (images.parent / "calib.txt").write_text(f"P2: {' '.join(map(str, projection.ravel()))}\n")
    return images.parent


@pytest.mark.parametrize("write", [write_euroc, write_kitti])
def test_a_data_set_replays_and_scores_with_no_flag(mvloma, shots, tmp_path, write):
    source = write(tmp_path / "in", shots)
    printed = mvloma("replay", source, "--output", tmp_path, *FAST)
    assert_scored(tmp_path)
    assert mvloma("evaluate", tmp_path, source) in printed


def test_tum_rgbd_needs_only_its_camera(mvloma, refusal, folder, shots, tmp_path):
    source = shutil.copytree(folder, tmp_path / "in", ignore=shutil.ignore_patterns("*.yaml"))
    lists = {"rgb.txt": ["# color images"], "depth.txt": ["# depth maps"]}
    for number, (frame, _) in enumerate(shots):
        depth = (5000 * frame.depth * (frame.depth < 13)).astype(np.uint16)
        cv2.imwrite(str(source / f"depth/{number}.png"), depth)
        lists["rgb.txt"].append(f"{frame.stamp_ns / 1e9:.6f} images/{2 * number}.png")
        lists["depth.txt"].append(f"{frame.stamp_ns / 1e9 - 0.015:.6f} depth/{number}.png")
    for name, lines in lists.items():
        (source / name).write_text("\n".join(lines))
    flags = "--depth", "--output", tmp_path, "--keyframe-motion", 0, *FAST
    assert "give a calibration with --camera" in refusal("replay", source, *flags)
    mvloma("replay", source, "--camera", folder / "camera.yaml", *flags)
    assert assert_scored(tmp_path)["trajectory"]["metric"]


def test_a_real_euroc_folder_by_either_name_and_its_truth_file_alone(mvloma, tmp_path):
    source = sequence("euroc_mh01_stereo")
    printed = mvloma("replay", source, "--output", tmp_path, *FAST, "--window", 4)
    assert float(re.search(r"ATE (\S+) m", printed)[1]) < 0.02
    truth = source / "mav0/state_groundtruth_estimate0/data.csv"
    assert mvloma("evaluate", tmp_path, source / "mav0") in printed
    assert mvloma("evaluate", tmp_path, "--ground-truth", truth) in printed


@pytest.mark.parametrize(
    ("name", "baseline"), [("euroc_mh01_stereo", 0.110), ("kitti_03_stereo/sequences/03", 0.537)]
)
def test_the_second_camera_of_a_real_data_set(name, baseline):
    dataset = find_dataset(sequence(name))
    left, right = dataset.cameras
    left_from_right = dataset.body_from_sensor(left).inverse() @ dataset.body_from_sensor(right)
    np.testing.assert_allclose(left_from_right.translation, [baseline, 0, 0], atol=2e-3)
    assert [f.stamp_ns for f in dataset.images(right)] == [f.stamp_ns for f in dataset.images(left)]
    assert dataset.calibration(right, False).width == dataset.calibration(left, False).width


def test_a_broken_kitti_folder_is_named(refusal, shots, tmp_path):
    source, output = write_kitti(tmp_path, shots), ("--output", tmp_path / "out")
    (tmp_path / "poses/07.txt").write_text("1 0 0 0 0 1 0 0 0 0 1 0\n")
    assert "1 poses for 4 times" in refusal("replay", source, *output)
    (source / "calib.txt").write_text("P2: 1 2 3\n")
    assert "line 1: expected the 12 numbers" in refusal("replay", source, *output)
    (source / "times.txt").write_text("0\n")
    assert "000001.png has no line in times.txt" in refusal("replay", source, *output)
