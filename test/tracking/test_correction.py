import numpy as np
import pytest

from benchmarks.room import on_floor
from mvloma_ros.core.pose_history import PoseHistory
from mvloma_ros.tracking.correction import Correction
from mvloma_ros.tracking.fix import Fix, State, Tie

ODOM, MAP, SUBMAP = on_floor(1, 0, 0), on_floor(3, 2, 90), on_floor(0, 0, 10)


def fix(seconds, place=None, state=State.TRACKING):
    tie = place and Tie(None, None, True, True, place is SUBMAP, 0)
    return Fix(int(seconds * 1e9), state, True, True, ODOM, None, None, None, False, tie, place)


def after(fixes, starts_in_map=True, bridged=False):
    correction = Correction(starts_in_map)
    for each in fixes:
        correction.update(each, ODOM, bridged)
    return correction.detached, (correction.map_from_odom @ ODOM).vector.round(6).tolist()


def at(pose):
    return pose.vector.round(6).tolist()


def test_a_new_map_starts_at_the_odometry_and_a_loaded_one_must_first_be_found():
    assert after([fix(0)]) == (False, at(ODOM))
    assert after([fix(0), fix(1, SUBMAP)], starts_in_map=False) == (True, at(SUBMAP))
    assert after([fix(1, SUBMAP), fix(2, MAP)], starts_in_map=False) == (False, at(MAP))
    assert after([fix(1, MAP), fix(2, SUBMAP)]) == (True, at(SUBMAP))


@pytest.mark.parametrize("bridged", [False, True])
def test_it_holds_while_blind_and_while_the_map_searches_but_for_good_only_on_wheels(bridged):
    blind = [fix(0, MAP), *(fix(second, state=State.LOST) for second in range(1, 60))]
    assert after([*blind, fix(62, SUBMAP)], bridged=bridged) == (False, at(MAP))
    expected = (False, at(MAP)) if bridged else (True, at(SUBMAP))
    assert after([*blind, fix(70, SUBMAP)], bridged=bridged) == expected


def test_a_history_interpolates_reaches_a_little_ahead_and_notices_a_reset():
    history = PoseHistory()
    for step in range(3):
        history.add(step * 10**8, on_floor(step / 10, 0, 0))
    np.testing.assert_allclose([history.at(n * 10**7).vector[0] for n in (5, 25)], [0.05, 0.25])
    assert (history.at(-1), history.at(10**9), history.restarts) == (None, None, 0)
    history.add(21 * 10**7, on_floor(-8, 0, 0))
    assert (history.at(10**8), history.restarts) == (None, 1)
