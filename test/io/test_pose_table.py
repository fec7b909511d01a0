import numpy as np
import pytest
from support import pose, sequence

from mvloma_ros.core.errors import InputError
from mvloma_ros.io.recordings.pose_table import read_pose_table

POSE = pose([10, 20, 60], [1, 2, 3])
VALUES = dict(zip("xyzijkw", [*POSE.translation, *POSE.quat_xyzw], strict=True))
VALUES |= {"t": 12.5, "n": 12_500_000_000, "s": 12, "f": 500_000_000, "0": 0}
VALUES |= {"X": 1000, "Y": 2000, "Z": 3000}
EUROC = (
    "#timestamp, p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], q_RS_y [], "
    "q_RS_z [], v_RS_R_x [m s^-1], v_RS_R_y [m s^-1], v_RS_R_z [m s^-1], b_w_RS_S_x [rad s^-1], "
    "b_w_RS_S_y [rad s^-1], b_w_RS_S_z [rad s^-1], b_a_RS_S_x [m s^-2], b_a_RS_S_y [m s^-2], "
    "b_a_RS_S_z [m s^-2]"
)
ROSTOPIC = ",".join(
    ["%time", "field.header.seq", "field.header.stamp"]
    + [f"field.pose.position.{axis}" for axis in "xyz"]
    + [f"field.pose.orientation.{axis}" for axis in "xyzw"]
)


@pytest.mark.parametrize(
    ("header", "order"),
    [
        ("", "txyzijkw"),
        ("# ground truth\n# timestamp tx ty tz qx qy qz qw (camera-to-world, optical)", "txyzijkw"),
        ("# format: time x y z qw qx qy qz, world from camera", "txyzwijk"),
        ("Flight 3\ntime,x,y,z,q_w,q_x,q_y,q_z", "txyzwijk"),
        ('"Time";"QW";"QX";"QY";"QZ";"Pos X";"Pos Y";"Pos Z"', "twijkxyz"),
        ("t x y z q0 q1 q2 q3", "txyzwijk"),
        ("# timestamp[ns] vx vy vz px py pz qw qx qy qz", "n000xyzwijk"),
        ("time (s),x (mm),y (mm),z (mm),qx,qy,qz,qw", "tXYZijkw"),
        ("#sec,nsec,x,y,z,qx,qy,qz,qw", "sfxyzijkw"),
        (ROSTOPIC, "00txyzijkw"),
        (EUROC, "txyzwijk" + "0" * 9),
        ("", "txyzwijk" + "0" * 9),
    ],
)
def test_the_header_decides(tmp_path, header, order):
    (tmp_path / "truth.csv").write_text(f"{header}\n{','.join(str(VALUES[c]) for c in order)}\n")
    ((stamp_ns, found),) = read_pose_table(tmp_path / "truth.csv")
    assert stamp_ns == 12_500_000_000
    np.testing.assert_allclose(found.difference(POSE), 0, atol=1e-9)


def test_eurocs_own_file_has_w_first():
    path = sequence("euroc_mh03_imu") / "mav0/state_groundtruth_estimate0/data.csv"
    w, *xyz = map(float, path.read_text().splitlines()[1].split(",")[4:])
    np.testing.assert_allclose(read_pose_table(path)[0][1].quat_xyzw, [*xyz, w], atol=1e-5)


def test_kittis_file_alone_is_named(tmp_path):
    (tmp_path / "00.txt").write_text("1 0 0 0 0 1 0 0 0 0 1 0\n")
    with pytest.raises(InputError, match="KITTI's poses, which have no times"):
        read_pose_table(tmp_path / "00.txt")


def test_a_bad_first_row_is_not_taken_for_a_header(tmp_path):
    (tmp_path / "truth.csv").write_text(
        "time,x,y,z,qx,qy,qz,qw\nn/a,0,0,0,0,0,0,1\n2,0,0,0,0,0,0,1"
    )
    with pytest.raises(InputError, match="line 2: 'n/a' is not a time"):
        read_pose_table(tmp_path / "truth.csv")
