import gc
import shutil
import sqlite3
import tracemalloc
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import pytest
from rosbags.rosbag2 import StoragePlugin
from support import (
    camera_topics,
    drop_of,
    image_message,
    pose,
    pose_message,
    read_lines,
    recording,
    sequence,
    write_bag,
)

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.errors import InputError
from mvloma_ros.core.frame import Frame
from mvloma_ros.io.images.decoding import decode_depth, decode_image
from mvloma_ros.io.recordings.bag import Bag
from mvloma_ros.io.recordings.recording import readable_frames

CAMERA = Camera(64, 48, 50, 50, 32, 24)


def numbered(numbers, camera=CAMERA):
    """Image, CameraInfo and depth for each number, which is also its brightness and its metres."""
    flat = np.ones((camera.height, camera.width), np.uint8)
    return camera_topics(
        Frame(n * 10**8, flat * n, camera, depth=flat * np.float32(n)) for n in numbers
    )


def read(path, *flags):
    problems = Counter()
    frames = list(readable_frames(recording(path, *flags), problems))
    return [frame.image[0, 0] for frame in frames], frames, problems


@pytest.mark.parametrize("storage", StoragePlugin)
def test_a_message_that_does_not_deserialise_is_counted(tmp_path, caplog, storage):
    second_image, third_info, fourth_depth = 3, 7, 11
    cut = second_image, third_info, fourth_depth
    seen, frames, problems = read(
        write_bag(tmp_path / "bag", numbered(range(1, 6)), storage, cut), "--depth"
    )
    assert seen == [1, 3, 4, 5]
    assert [None if f.depth is None else round(f.depth[0, 0]) for f in frames] == [1, 3, None, 5]
    assert problems == {"a message on /camera/image_raw does not deserialise": 1}
    assert "1 messages on /camera/camera_info" in caplog.text
    assert "1 messages on /camera/depth/image_raw" in caplog.text


def test_each_bad_frame_has_its_cause_and_costs_no_other(tmp_path):
    messages = list(numbered(range(1, 7)))
    messages[1][1].k[0] = 0
    messages[3][1].height = 24
    messages[8][1].data = messages[8][1].data[:-1]
    messages[11][1].width = 32
    messages[12][1].height = 2**30
    *bad, good = recording(write_bag(tmp_path / "bag", messages), "--depth")
    expected = [
        "uncalibrated: the camera is uncalibrated",
        "wrong_size: the image is 64x24 but the calibration is for 64x48",
        "damaged: a 64x48 16UC1 image",
        "wrong_size: the depth image is 32x48, which does not fit the 64x48 image",
        "too_large: ",
    ]
    for entry, start in zip(bad, expected, strict=True):
        assert drop_of(entry.load).startswith(start)
    assert good.load().depth == pytest.approx(6)


def test_a_long_run_of_different_problems_keeps_few_messages(tmp_path):
    topic, image = next(numbered([1]))
    bad = [(topic, replace(image, data=image.data[:size])) for size in range(200)]
    seen, _, problems = read(write_bag(tmp_path / "bag", [*bad, *numbered([7])]))
    assert (seen, problems.total(), len(problems)) == ([7], 200, 11)
    assert problems["others dropped as damaged"] == 190


@pytest.mark.parametrize("storage", StoragePlugin)
@pytest.mark.parametrize("metadata", ["missing", "empty"])
def test_a_crash_costs_only_the_last_file(tmp_path, caplog, storage, metadata):
    bag = tmp_path / "bag"
    bag.mkdir()
    for part, numbers in enumerate([(1, 2), (3, 4), (5, 6)]):
        written = write_bag(tmp_path / f"part_{part}", numbered(numbers), storage)
        last = bag / shutil.copy(next(written.glob("part_*")), bag)
    if metadata == "empty":
        (bag / "metadata.yaml").touch()
    assert sorted(read(bag)[0]) == [1, 2, 3, 4, 5, 6]
    last.write_bytes(last.read_bytes()[:-9000])
    assert sorted(read(bag)[0]) == [1, 2, 3, 4]
    assert "reading 2 of the 3 files" in caplog.text
    repair = f"mcap recover {last}" if last.suffix == ".mcap" else f"sqlite3 {last} .recover"
    assert repair in caplog.text
    with pytest.raises(InputError, match=repair):
        Bag(last)


def test_messages_left_in_a_write_ahead_log_are_reported(tmp_path, caplog):
    bag = write_bag(tmp_path / "bag", numbered([1]), StoragePlugin.SQLITE3)
    with closing(sqlite3.connect(bag / "bag.db3", isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode=WAL")
        database.execute("INSERT INTO messages SELECT id + 9, topic_id, 9, data FROM messages")
        assert read(bag)[0] == [1]
        assert "PRAGMA wal_checkpoint" in caplog.text
        database.execute("PRAGMA wal_checkpoint")
        assert read(bag)[0] == [1, 1]


def test_several_cameras_or_none_list_the_choices(tmp_path):
    left = [(t.replace("/camera/", "/left/"), m) for t, m in numbered([1])]
    right = [(t.replace("/camera/", "/right/"), m) for t, m in numbered([2], replace(CAMERA, fx=9))]
    stereo = write_bag(tmp_path / "stereo", left + right)
    with pytest.raises(InputError, match=r"--image-topic to one of .*/left/image_raw.*/right/"):
        recording(stereo)
    seen, (frame,), _ = read(stereo, "--image-topic", "/right/image_raw")
    assert (seen, frame.camera.fx) == ([2], 9)
    blind = write_bag(tmp_path / "blind", [("/odom", pose_message(pose([0] * 3, [0] * 3), 0))])
    with pytest.raises(InputError, match="topic for --image-topic; it has /odom"):
        recording(blind)


@pytest.mark.parametrize("storage", StoragePlugin)
def test_a_bag_streams(tmp_path, storage):
    big = image_message(np.zeros((500, 1000), np.uint8), "mono8")
    messages = [*numbered([1]), *[("/camera/image_raw", big)] * 80]
    entries = recording(write_bag(tmp_path / "bag", messages, storage), "--depth")
    tracemalloc.start()
    try:
        assert sum(1 for _ in entries) == 81
        assert tracemalloc.get_traced_memory()[1] < 25 * len(big.data)
    finally:
        tracemalloc.stop()


def spot(name):
    bag = Bag(sequence("bags/ctu_vras") / f"{name}.bag")
    return {topic.split("/image")[0]: message for topic, message in bag.messages(*bag.topics)}


@pytest.mark.parametrize("camera", ["frontleft", "hand_mono", "hand_color"])
@pytest.mark.parametrize("colour", [False, True])
def test_a_real_robots_jpeg_shows_what_its_raw_image_does(camera, colour):
    raw, jpeg = (
        decode_image(spot(name)[f"/spot/camera/{camera}"], colour) for name in ("raw", "compressed")
    )
    assert raw.shape == jpeg.shape
    assert np.abs(raw.astype(int) - jpeg).mean() < 0.15 * raw.std()


@pytest.mark.parametrize("name", ["compressed", "compressedDepth"])
def test_a_real_robots_compressed_depth_equals_its_raw_depth(name):
    raw, compressed = (decode_depth(spot(n)["/spot/depth/frontleft"]) for n in ("raw", name))
    assert 0.3 < np.median(raw[raw > 0]) < 5
    np.testing.assert_array_equal(compressed, raw)


def test_a_real_ros_1_bag_whose_image_has_no_camera_info_of_its_stamp():
    _, (frame,), _ = read(sequence("bags/fiducials") / "aruco_images.bag")
    assert (frame.camera.fx, frame.camera.distortion[0]) == pytest.approx((1014.3431, 0.1570058))
    assert frame.pixels(in_colour=True).shape == (960, 1280, 3)
    markers = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_5X5_1000)
    found = cv2.aruco.ArucoDetector(markers).detectMarkers(frame.image)[1]
    assert {100, 103} <= set(found.ravel())


def test_a_recording_of_all_topics_still_has_one_camera(frames, tmp_path):
    (_, image), (_, info), *_ = messages = list(camera_topics(frames[:1]))
    ours = [("/mvloma/star_picture", image), ("/mvloma/camera_info", info)]
    bag = Bag(write_bag(tmp_path / "bag", messages + ours))
    assert bag.image_topic("") == "/camera/image_raw"
    assert bag.info_topic("", "/elsewhere/image") == "/camera/camera_info"


@pytest.mark.parametrize("storage", StoragePlugin)
@pytest.mark.parametrize("definition", ["char data\n", "no_such/Type a\n", "!! not a definition"])
def test_a_topic_that_is_not_used_cannot_matter(tmp_path, storage, definition):
    other = {"msgtype": "std_msgs/msg/Char", "msgdef": definition, "rihs01": "RIHS01_" + "3" * 64}
    bag = write_bag(tmp_path / "bag", numbered([1, 2]), storage, other=other)
    assert read(bag)[0] == [1, 2]


def test_a_compressed_bag_is_unpacked_once_and_cleaned_up(mvloma, frames, tmp_path, monkeypatch):
    truth = [("/truth", pose_message(pose([0] * 3, [0] * 3), frames[0].stamp_ns))]
    bag = write_bag(tmp_path / "bag", [*camera_topics(frames[:1]), *truth], compressed=True)
    unpacked = []

    def counted():
        unpacked.append(TemporaryDirectory(dir=tmp_path))
        return unpacked[-1]

    monkeypatch.setattr("rosbags.rosbag2.reader.TemporaryDirectory", counted)
    flags = "--output", tmp_path, "--ground-truth-topic", "/truth", "--model", "mvloma-xs"
    assert "1 frames" in mvloma("replay", bag, "--depth", *flags)
    gc.collect()
    assert [Path(folder.name).exists() for folder in unpacked] == [False]


def test_a_bag_without_stamps_replays_at_its_own_times(mvloma, frames, tmp_path, caplog):
    unstamped = camera_topics(replace(frame, stamp_ns=0) for frame in frames[:5:2])
    bag = write_bag(tmp_path / "bag", unstamped, times=lambda order: 10**9 * (5 + order // 3))
    mvloma("replay", bag, "--depth", "--output", tmp_path, "--model", "mvloma-xs")
    edge = read_lines(tmp_path / "edges.jsonl")[-1]
    assert (edge["center_stamp_ns"], edge["neighbor_stamp_ns"]) == (7 * 10**9, 5 * 10**9)
    assert (edge["status"], edge["scale"]) == ("ok", "metric")
    assert "3 of 3 images have a stamp that is zero" in caplog.text
