"""However the same views arrive, the commands find the same poses."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml
from support import (
    image_message,
    info_message,
    read_lines,
    write_bag,
    write_camera,
    write_video,
)

from mvloma_ros.cli.main import main
from mvloma_ros.core.pose import Pose

PLACES = 2, 4, 6
IMAGE, INFO = "/camera/image_raw", "/camera/camera_info"


@pytest.fixture(scope="module")
def views(frames):
    return [frames[place] for place in PLACES]


def image(view, pixels=None, topic=IMAGE):
    return topic, image_message(view.image if pixels is None else pixels, "mono8", view.stamp_ns)


def info(view, **options):
    return INFO, info_message(view.camera, view.stamp_ns, **options)


def replay(source, *flags):
    """The poses of its three edges."""
    output = source.parent / "out"
    words = "replay", source, "--output", output, "--model", "mvloma-xs", *flags
    assert main(list(map(str, words))) == 0
    lines = read_lines(output / "edges.jsonl")
    assert [line["status"] for line in lines] == ["ok"] * 3
    return [Pose.from_quat_xyzw(line["rotation_xyzw"], line["translation"]) for line in lines]


def degrees_between(some, others):
    return max(one.angle_to(other) for one, other in zip(some, others, strict=True))


@pytest.fixture(scope="module")
def plain(tmp_path_factory, views, poses):
    messages = [message for view in views for message in (image(view), info(view))]
    found = replay(write_bag(tmp_path_factory.mktemp("plain") / "bag", messages))
    truth = [poses[a].inverse() @ poses[b] for a, b in [(2, 4), (4, 6), (2, 6)]]
    assert degrees_between(found, truth) < 1
    return found


def test_binning_and_region_changed_mid_stream(tmp_path, views, plain):
    a, b, c = views
    binned = cv2.resize(b.image[40:, :600], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    messages = [
        *(image(a), info(a)),
        *(image(b, binned), info(b, binning=2, roi=(0, 40, 600, 440))),
        *(image(c, c.image[:420, 80:]), info(c, roi=(80, 0, 560, 420))),
    ]
    # The matcher then sees all three at about one scale, so only the calibration is on trial.
    found = replay(write_bag(tmp_path / "bag", messages), "--max-size", 320)
    assert degrees_between(found, plain) < 1


@pytest.mark.parametrize("topic", [IMAGE, "/camera/image_rect"])
def test_raw_uses_k_and_d_and_rectified_uses_p(tmp_path, views, plain, topic):
    ideal = views[0].camera
    lens = replace(
        ideal, fx=1.15 * ideal.fx, fy=1.2 * ideal.fy, cx=300, distortion=(-0.3, 0.1, 2e-3, 0, 0)
    )
    raw_pixels = np.mgrid[:640, :480].T.reshape(-1, 1, 2).astype(np.float32)
    sources = cv2.undistortPoints(raw_pixels, lens.matrix, lens.distortion, P=ideal.matrix)
    messages = [(INFO, replace(info_message(lens), p=info_message(ideal).p))]
    for view in views:
        raw = cv2.remap(view.image, sources.reshape(480, 640, 2), None, cv2.INTER_CUBIC)
        messages.append(image(view, raw if topic == IMAGE else None, topic))
    assert degrees_between(replay(write_bag(tmp_path / "bag", messages)), plain) < 1


@pytest.mark.parametrize("script", ["i i c i", "c i i c i", "x i x i x i"])
def test_camera_info_once_slower_or_with_other_stamps(tmp_path, views, plain, script):
    images, infos = (
        map(image, views),
        {"c": info(views[0]), "x": info(replace(views[0], stamp_ns=7))},
    )
    messages = [infos.get(word) or next(images) for word in script.split()]
    assert degrees_between(replay(write_bag(tmp_path / "bag", messages)), plain) < 1e-4


def test_only_a_kalibr_file_whose_camera_the_topic_picks(tmp_path, views, plain):
    camera = views[0].camera
    ours = {
        "camera_model": "pinhole",
        "distortion_model": "none",
        "intrinsics": [float(n) for n in (camera.fx, camera.fy, camera.cx, camera.cy)],
        "resolution": [640, 480],
        "rostopic": IMAGE,
    }
    chain = {"cam0": ours | {"rostopic": "/rear", "intrinsics": [99, 99, 9, 9]}, "cam1": ours}
    (tmp_path / "chain.yaml").write_text(yaml.safe_dump(chain))
    bag = write_bag(tmp_path / "bag", map(image, views))
    assert degrees_between(replay(bag, "--camera", tmp_path / "chain.yaml"), plain) < 1e-4


def test_work_starts_when_valid_calibration_arrives(tmp_path, frames, views, plain):
    messages = [message for view in [*frames[:2], *views] for message in (image(view), info(view))]
    messages[1][1].k[0] = messages[3][1].k[0] = 0
    assert degrees_between(replay(write_bag(tmp_path / "bag", messages)), plain) < 1e-4
    ((problem, count),) = json.loads((tmp_path / "out/summary.json").read_text())[
        "unreadable"
    ].items()
    assert "uncalibrated" in problem
    assert count == 2


def test_a_folder_of_images(tmp_path, views, plain):
    (folder := tmp_path / "images").mkdir()
    write_camera(folder / "camera.yaml", views[0].camera)
    for number, view in enumerate(views, start=9):
        cv2.imwrite(str(folder / f"{number}.png"), view.image)
    assert degrees_between(replay(folder), plain) < 1e-4


def test_a_video_replayed_and_matched(mvloma, tmp_path, views, plain):
    video = write_video(tmp_path / "a.mkv", [view.image for view in views], "FFV1", 5)
    write_camera(tmp_path / "camera.yaml", views[0].camera)
    camera = "--camera", tmp_path / "camera.yaml"
    assert degrees_between(replay(video, *camera), plain) < 1e-4
    (tmp_path / "stars.txt").write_text("frame2 0.2")
    flags = "--stars", tmp_path / "stars.txt", "--model", "mvloma-xs", "--output", tmp_path / "e"
    mvloma("match", video, *camera, *flags)
    (line,) = read_lines(tmp_path / "e")
    assert Pose.from_quat_xyzw(line["rotation_xyzw"], line["translation"]).angle_to(plain[1]) < 1


def test_flags_that_do_not_fit_the_input_are_named(refusal, folder, tmp_path):
    images, output = folder / "images", ("--output", tmp_path)
    assert "--camera" in refusal("replay", images, *output)
    assert "drop --depth" in refusal("replay", images, "--depth", *output)
    assert "drop --fps" in refusal("replay", folder, "--fps", 10, *output)
    assert "'0' is not a frame rate" in refusal("replay", images, "--fps", 0, *output)
