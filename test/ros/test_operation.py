"""What operate.py saw of one real matcher, over DDS."""

import numpy as np
import pytest

from mvloma_ros.io.messages.edge_lines import EdgeRecord

WARN, ERROR = 1, 2


@pytest.fixture(scope="module")
def seen(scripted, folder):
    return scripted("operate.py", folder)


def error(edge, poses, center, neighbor):
    assert edge["status"] == "ok"
    return EdgeRecord(**edge).neighbor_from_center.angle_to(
        poses[neighbor].inverse() @ poses[center]
    )


def test_the_lifecycle(seen, poses):
    assert seen["activate_too_early"] is False
    succeeded, status = seen["configure_badly"]
    assert (succeeded, status["level"]) == (False, ERROR)
    assert "no model 'no-such'" in status["message"]
    assert seen["model_while_unconfigured"] is True
    assert seen["started"] == seen["restarted"] == [True, True]
    assert seen["stopped"] == [True, "the node is not active", True]
    assert error(seen["after_restart"][0], poses, 1, 0) < 3
    assert seen["exit_code"] == 0


def test_silence_names_the_topics_and_the_fix(seen):
    assert seen["silent"]["level"] == ERROR
    for words in "nothing on /camera/image_raw", "nothing on /camera/camera_info", "mvloma doctor":
        assert words in seen["silent"]["message"]
        assert words in seen["log"]


@pytest.mark.parametrize(
    ("cause", "words"),
    [
        ("uncalibrated", "calibrate it"),
        ("damaged", "100 bytes"),
        ("wrong_size", "640x480 but the calibration is for 800x480"),
        ("too_large", "32768x32768"),
        ("out_of_order", "not later"),
    ],
)
def test_a_dropped_frame_is_counted_with_its_cause(seen, cause, words):
    assert seen[cause][f"dropped_{cause}"] == "1"
    assert seen[cause]["level"] >= WARN
    assert words in seen[cause]["message"]


def test_the_next_good_frame_works_in_the_same_run(seen, poses):
    assert [edge["neighbor_id"] for edge in seen["after_faults"]] == [1, 0]
    assert error(seen["after_faults"][1], poses, 2, 0) < 2


def test_every_frame_is_accounted_for(seen):
    account = seen["account"]
    assert [account[name] for name in ("received", "processed", "keyframes", "waiting")] == [
        "16",
        "10",
        "9",
        "0",
    ]
    assert (account["dropped_paused"], account["model"]) == ("1", "mvloma-xs")
    assert account["device"].endswith(("bf16", "fp32"))
    assert int(account["inliers"]) > 100
    assert 0 < int(account["latency_ms"]) <= int(account["latency_max_ms"])
    assert "did you mean 'window'" in account["ignored_parameters"]


def test_thresholds_change_and_bad_values_are_refused(seen):
    causes = "greater than or equal to 2", "valid number", "model cannot change", "undeclared"
    for reason, cause in zip(seen["refused"], causes, strict=True):
        assert cause in reason
    assert (seen["tuned"], seen["after_tuning"]) == ([True] * 3, [1, 300])


def test_a_reset_and_a_jump_in_time_each_start_a_run(seen, poses):
    first = seen["after_faults"][0]["run_id"]
    for runs, name, center in (1, "after_reset", 5), (2, "after_jump", 7):
        (edge,) = seen[name]
        assert (edge["run_id"], edge["neighbor_id"]) == (first + runs, 0)
        assert error(edge, poses, center, center - 1) < 3


def test_the_star_picture(seen):
    encoding, width, contrast = seen["picture"]
    assert (encoding, width > 1000, contrast > 20) == ("bgr8", True, True)


def test_the_service_matches_keyframes_that_left_the_window_at_their_scale(seen, poses):
    for recalled, live in zip(seen["recalled"], seen["after_faults"], strict=True):
        assert (recalled["status"], recalled["scale"]) == ("ok", "star")
        gap = np.subtract(recalled["translation"], live["translation"])
        assert np.linalg.norm(gap) < 0.08 * np.linalg.norm(live["translation"])
    assert seen["index_gap"] <= 6
    assert seen["descriptor"] > 0.98
    assert error(seen["bare"][0], poses, 2, 0) < 2


def test_the_service_refuses_by_name_and_never_starves_the_camera(seen):
    for message, cause in zip(
        seen["bad_requests"], ("at most 32", "uncalibrated", "whole"), strict=True
    ):
        assert cause in message
    assert (seen["live_went_first"], seen["long"]) == (True, 31)
    assert seen["flood"].count("") >= 3
    assert "4 requests are pending; try again later" in seen["flood"]


@pytest.fixture(scope="module")
def both(scripted, folder):
    return scripted("two_cameras.py", folder)


def test_two_cameras_in_two_namespaces_one_with_only_a_file_and_a_mask(both, poses):
    assert error(both["front"], poses, 2, 0) < 3
    assert [both["front_status"][name] for name in ("level", "received", "keyframes")] == [
        0,
        "2",
        "2",
    ]
    assert both["lowest_keypoint"] < 320


def test_an_exception_on_the_worker_is_reported_and_the_next_keyframe_works(both, poses):
    assert "ZeroDivisionError('boom')" in both["error"]["message"]
    assert "Traceback" in both["rear_log"]
    assert error(both["rear"], poses, 7, 9) < 3


def test_out_of_gpu_memory_gives_a_diagnostic_and_the_whole_star(both):
    assert "out of GPU memory" in both["memory"]["message"]
    assert both["split"] == [1, 1]
