import numpy as np
import pytest
from support import pose

from mvloma_ros.core.errors import InputError
from mvloma_ros.io.recordings.trajectory import read_trajectory

CLEAN = "1305031452.1 0 0 0 0 0 0 1\n1305031452.3 2 0 0 0 0 0.70710678 0.70710678\n"
START_NS = 1305031452_100_000_000


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "# comment\n\n" + CLEAN.replace(" ", "\t").replace("\n", " # why\n\n"),
        "time,tx,ty,tz,qx,qy,qz,qw\n" + CLEAN.replace(" ", ", "),
        CLEAN.replace("452.1", "452100000000").replace("452.3", "452300000000"),
        "".join(reversed(CLEAN.splitlines(keepends=True))),
    ],
)
def test_files_as_people_save_them_interpolate_alike(tmp_path, text):
    (tmp_path / "truth.txt").write_bytes(text.encode())
    truth = read_trajectory(tmp_path / "truth.txt")
    halfway = truth.world_from_camera(START_NS + 100_000_000)
    assert halfway.rotation_angle_to(pose([0, 0, 45], [0, 0, 0])) < 1e-4
    np.testing.assert_allclose(halfway.translation, [1, 0, 0])
    assert truth.world_from_camera(START_NS - 5_000_000) is None
    assert truth.world_from_camera(START_NS + 205_000_000) is None


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("3 0 0 0 0 0 1", "line 3: .* 7 numbers"),
        ("3 0 0 x 0 0 0 1", "line 3: .* 7 numbers"),
        ("3 0 0 0 0 0 0 0", "line 3: .* not a unit quaternion"),
        ("soon 0 0 0 0 0 0 1", "line 3: 'soon' is not a time"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, cause):
    (tmp_path / "truth.txt").write_text(CLEAN + line)
    with pytest.raises(InputError, match=cause):
        read_trajectory(tmp_path / "truth.txt")
