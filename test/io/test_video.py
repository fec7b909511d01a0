import cv2
import numpy as np
import pytest
from support import write_video

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.errors import InputError
from mvloma_ros.io.recordings.video import Video

CAMERA = Camera(64, 48, 50, 50, 32, 24)
BGR = [np.full((48, 64, 3), (0, 100, 20 * n), np.uint8) for n in range(12)]


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "mp4v"), ("a.avi", "MJPG")])
def test_entries_are_right_in_any_order(tmp_path, name, codec):
    video = Video(write_video(tmp_path / name, BGR, codec, 12.5), CAMERA)
    entries = list(video)
    assert [entry.stamp_ns for entry in entries] == [n * 80_000_000 for n in range(len(video))]
    for n in 11, 3, 7, 3:
        frame = entries[n].load()
        assert (frame.stamp_ns, entries[n].name) == (n * 80_000_000, f"frame{n}")
        np.testing.assert_allclose(frame.pixels(in_colour=True)[9, 9], (20 * n, 100, 0), atol=6)
        np.testing.assert_allclose(frame.image, cv2.cvtColor(BGR[n], cv2.COLOR_BGR2GRAY), atol=6)


def test_a_given_rate_replaces_the_files_own(tmp_path):
    video = Video(write_video(tmp_path / "a.avi", BGR[:3], "MJPG", 12.5), CAMERA, fps=2)
    assert [entry.stamp_ns for entry in video] == [0, 500_000_000, 10**9]


def test_a_video_cut_short_states_its_loss(tmp_path, caplog):
    path = write_video(tmp_path / "a.avi", BGR, "MJPG", 10)
    path.write_bytes(path.read_bytes()[:-1500])
    count = sum(1 for _ in Video(path, CAMERA))
    assert 0 < count < 12
    assert f"ends after {count} of its 12 frames" in caplog.text
    path.write_bytes(b"rubbish")
    with pytest.raises(InputError, match="cannot read the video"):
        Video(path, CAMERA)
