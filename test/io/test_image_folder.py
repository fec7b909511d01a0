import cv2
import numpy as np
import pytest
from support import recording, write_camera

from mvloma_ros.core.camera import Camera

THIRTIETHS = [0, 33_333_333]


@pytest.mark.parametrize(
    ("stems", "flags", "stamps"),
    [
        (["img2", "img10"], [], THIRTIETHS),
        (["0000000009", "0000000010"], [], THIRTIETHS),
        (["1.9", "1.10"], [], THIRTIETHS),
        (["20240101120000", "20240101120001"], [], THIRTIETHS),
        (["1403636579", "cover"], [], THIRTIETHS),
        (["a", "B"], ["--fps", 4], [0, 250_000_000]),
        (["1403636579", "1403636580"], ["--fps", 4], [0, 250_000_000]),
        (["9.500", "10.250"], [], [9_500_000_000, 10_250_000_000]),
        (["1305031452.25", "1305031452.5"], [], [1305031452_250000000, 1305031452_500000000]),
        (["l_1403636579763", "l_1403636579813"], [], [1403636579763000000, 1403636579813000000]),
        (
            ["1403636579763555584", "1403636579813555456"],
            [],
            [1403636579763555584, 1403636579813555456],
        ),
    ],
)
def test_order_and_stamps(tmp_path, stems, flags, stamps):
    write_camera(tmp_path / "camera.yaml", Camera(8, 6, 10, 10, 4, 3))
    for place, stem in enumerate(stems):
        cv2.imwrite(str(tmp_path / f"{stem}.PNG"), np.full((6, 8), place, np.uint8))
    for other in "._0.png", "notes.txt":
        (tmp_path / other).write_text("not an image")
    (tmp_path / "folder.png").mkdir()
    frames = [entry.load() for entry in recording(tmp_path, *flags)]
    assert [(f.image[0, 0], f.stamp_ns) for f in frames] == list(enumerate(stamps))
    assert [frame.name for frame in frames] == [f"{stem}.PNG" for stem in stems]
