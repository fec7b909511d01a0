import pytest
from support import pose

from mvloma_ros.core.estimate import Scale
from mvloma_ros.core.pose import Pose
from mvloma_ros.evaluation.metrics import score
from mvloma_ros.io.messages.edge_lines import EdgeRecord
from mvloma_ros.io.recordings.trajectory import Trajectory

# The camera moves along +x, so an earlier neighbour sees the centre at +x.
TRUTH = Trajectory([(n * 10**9, pose([0, 0, 0], [n, 0, 0])) for n in range(9)], Pose.identity())


def record(center, turn=0, translation=(1, 0, 0), status="ok"):
    return EdgeRecord(
        center_stamp_ns=center * 10**9,
        neighbor_stamp_ns=0,
        status=status,
        scale="unit",
        num_matches=50,
        num_inliers=50,
        rotation_xyzw=pose([0, turn, 0], [0, 0, 0]).quat_xyzw.tolist(),
        translation=translation,
    )


def test_a_worked_case():
    records = [
        record(1),
        record(2, turn=2.5),
        record(3, turn=1, translation=(1, 1, 0)),
        record(4, translation=(-1, 0, 0), status="ambiguous"),
        record(5, translation=(0, 0, 0), status="rotation_only"),
        record(6, status="failed"),
        record(20),
    ]
    result = score(records, TRUTH)
    assert result.errors == pytest.approx([0, 2.5, 45, 180, 180, 180])
    assert result.auc(5) == pytest.approx(100 * 1.5 / 6)
    assert (result.ok, result.ok_but_wrong) == (3, 1)


def test_a_required_edge_counts_once_and_a_missing_one_as_180():
    result = score([record(1), record(1), record(3)], TRUTH, [(10**9, 0), (2 * 10**9, 0)])
    assert result.errors.tolist() == [0, 180]


def test_a_metric_edge_from_one_spot_is_scored_by_its_distance():
    parked = Trajectory(
        [(n * 10**9, pose([0] * 3, [n / 1e3, 0, 0])) for n in (0, 1)], Pose.identity()
    )
    edges = [record(1, translation=(x, 0, 0)) for x in (-0.002, 0.501)]
    result = score([edge.model_copy(update={"scale": Scale.METRIC}) for edge in edges], parked)
    assert result.errors == pytest.approx([0.3, 50])
    assert result.ok_but_wrong == 1
