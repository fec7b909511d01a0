"""Each fault is planted in an install or a bag, and the doctor must name its fix."""

import re
import subprocess
import sys
from dataclasses import replace
from importlib import metadata

import numpy as np
import pytest
import torch
from support import camera_topics, image_message, write_bag, write_camera

from mvloma_ros.checks.stamps import check_clock
from mvloma_ros.cli.main import main
from mvloma_ros.core.camera import Camera
from mvloma_ros.core.frame import Frame
from mvloma_ros.doctor import install
from mvloma_ros.io.recordings.recording import Entry
from mvloma_ros.networks import runtime

CAMERA = Camera(160, 120, 130, 130, 80, 60)
PICTURE = np.random.default_rng(0).integers(0, 200, (15, 20), np.uint8).repeat(8, 0).repeat(8, 1)
METRES = np.full((120, 160), 2.5, np.float32)
STAMPS = [10**9 + index * 50_000_000 for index in range(12)]


@pytest.fixture
def doctor(capsys):
    """Runs it and returns its lines. The exit code and the count must go with the problems."""

    def run(*words):
        code = main(["doctor", "--model", "mvloma-xs", *map(str, words)])
        printed = capsys.readouterr()
        problems = len(re.findall("^problem ", printed.out, re.MULTILINE))
        assert code == (2 if problems else 0)
        assert not problems or f"error: {problems} problem" in printed.err
        return [" ".join(line.split()) for line in printed.out.splitlines()]

    return run


def says(lines, pattern):
    return any(re.match(pattern, line) for line in lines)


def stream(stamps=STAMPS, image=PICTURE, depth=None, **lens):
    frames = (Frame(stamp, image, replace(CAMERA, **lens), depth=depth) for stamp in stamps)
    return list(camera_topics(frames))


def changed(messages, ending, **fields):
    return [(t, replace(m, **fields) if t.endswith(ending) else m) for t, m in messages]


def with_depth(pixels, encoding, late_ns=0):
    for stamp in STAMPS:
        yield from stream([stamp])
        yield "/camera/depth/image_raw", image_message(pixels, encoding, stamp + late_ns)


def test_a_sound_bag_is_all_ok(doctor, tmp_path):
    lines = doctor(write_bag(tmp_path / "bag", stream(depth=METRES)), "--depth")
    assert all(line.startswith("ok ") for line in lines[4:])
    for expected in "model mvloma-xs", "rate 20 images", "calibration 160x120", "depth .* 2.50 m":
        assert says(lines, f"ok {expected}")


def test_a_sound_folder_has_no_problem(doctor, folder):
    lines = doctor(folder, "--depth")
    assert says(lines, "ok content")
    assert not says(lines, "problem")


FAULTS = {
    "no calibration": (stream()[::2], "problem input .*--camera"),
    "no images": (stream()[1::2], "problem input .*it has /camera/camera_info"),
    "two cameras": (
        stream() + [(f"/left{topic}", message) for topic, message in stream()],
        "problem input .*--image-topic to one of /camera/image_raw, /left/camera/image_raw",
    ),
    "uncalibrated": (changed(stream(), "info", k=np.zeros(9)), "problem .*camera_calibration"),
    "calibrated late": (
        changed(stream(STAMPS[:9]), "info", k=np.zeros(9)) + stream(STAMPS[9:]),
        "problem calibration 9 of 12 .*camera_file",
    ),
    "wrong size": (
        changed(stream(), "info", width=320, height=240),
        "problem size .*160x120 .*320x240; calibrate at the size in use",
    ),
    "principal point at the edge": (stream(cx=159, cy=119), "problem calibration .*calibrate at"),
    "principal point off centre": (stream(cx=40), r"warning calibration .*\(40, 60\).*crop"),
    "focal in millimetres": (stream(fx=3.6, fy=3.6), "problem calibration .*in pixels"),
    "stretched": (stream(fy=170), "warning calibration .*stretched"),
    "folded lens": (stream(distortion=(-0.6, 0, 0, 0)), "warning calibration .*the corners"),
    "encoding": (changed(stream(), "raw", encoding="64FC3"), "problem images .*'64FC3'.*mono8"),
    "one damaged": (
        stream(STAMPS[:11]) + changed(stream(STAMPS[11:]), "raw", step=999),
        "warning images 1 of 12 .*check what wrote them",
    ),
    "zero stamps": (
        stream([0] * 5),
        "warning stamps 5 of 5 .* zero or stuck.*; make the driver stamp",
    ),
    "stuck stamps": (stream([7] * 3), "problem stamps 2 of 3 repeat.*make the driver stamp"),
    "one repeat": (stream([STAMPS[0], *STAMPS]), "warning stamps 1 of 13 repeat"),
    "looped": (stream(STAMPS * 2), "warning stamps 1 of 24 go back, by up to 0.55 s.*loop"),
    "backwards": (stream(STAMPS[::-1]), "problem stamps .*one publisher and one clock"),
    "slow": (stream([20 * stamp for stamp in STAMPS]), "warning rate only 1 .*raise"),
    "gaps": (stream(STAMPS[:4] + STAMPS[9:]), "warning rate .* 45% .*compress"),
    "single": (stream(STAMPS[:1]), "warning rate .*needs two"),
    "black": (stream(image=PICTURE * 0), "problem content .*lens cap"),
    "white": (stream(image=PICTURE * 0 + 255), "problem content .*shorten the exposure"),
    "grey": (stream(image=PICTURE * 0 + 99), "problem content .*focus"),
    "dark start": (
        stream(STAMPS[:2], PICTURE * 0) + stream(STAMPS[2:]),
        "warning content 2 of 12 .*black",
    ),
    "depth missing": (stream(), "problem input .*--depth-topic"),
    "depth late": (with_depth(METRES, "32FC1", 10**10), "problem depth 12 of 12 .*synchronise"),
    "depth in millimetres": (with_depth(1000 * METRES, "32FC1"), "problem depth .*set depth_scale"),
    "depth empty": (with_depth(np.nan * METRES, "32FC1"), "problem depth .*sensor's range"),
    "depth unregistered": (with_depth(METRES[:80], "32FC1"), "problem size .*registered"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_in_a_bag_gets_its_fix(doctor, tmp_path, name):
    messages, expected = FAULTS[name]
    lines = doctor(write_bag(tmp_path / "bag", messages), *["--depth"] * name.startswith("depth"))
    assert says(lines, expected), lines
    assert sum(not line.startswith("ok ") for line in lines[4:]) == 1, lines


def test_a_calibration_file_cures_a_bag_without_one(doctor, tmp_path):
    write_camera(tmp_path / "camera.yaml", CAMERA)
    bag = write_bag(tmp_path / "bag", stream()[::2])
    assert says(doctor(bag, "--camera", tmp_path / "camera.yaml"), "ok calibration")


def test_far_stamps_under_a_simulated_clock_ask_for_use_sim_time():
    assert re.match("warning .*60 s ahead.*/clock.*use_sim_time:=true", str(check_clock(-60, True)))


def test_an_unreadable_file_is_named(doctor, tmp_path):
    lines = doctor(write_bag(tmp_path / "bag", stream()), "--camera", tmp_path / "lost.yaml")
    assert says(lines, "problem input .*lost.yaml.*; ")


def test_a_long_recording_is_only_sampled(doctor, monkeypatch):
    read, decoded = [], []

    class Long:
        def __len__(self):
            return 10**6

        def __iter__(self):
            for index in range(len(self)):
                read.append(index)
                yield Entry(
                    index, "", lambda i=index: decoded.append(i) or Frame(i, PICTURE, CAMERA)
                )

    monkeypatch.setattr("mvloma_ros.cli.inputs.open_recording", lambda *_: Long())
    assert "ok input read the first 200 of 1000000 images" in doctor("long")
    assert (len(read), decoded) == (200, list(range(0, 200, 16)))


@pytest.mark.parametrize("listed_in", ["file", "metadata"])
def test_a_library_of_another_version_gets_its_pin(doctor, monkeypatch, listed_in):
    version = metadata.version
    monkeypatch.setattr(metadata, "version", lambda n: "2.1.0" if n == "poselib" else version(n))
    if listed_in == "metadata":
        monkeypatch.setattr(install, "shipped_file", lambda name: None)
        monkeypatch.setattr(metadata, "requires", lambda _: ["poselib==2.0.5", "x; extra == 'a'"])
    assert [line for line in doctor() if "libraries" in line] == [
        "problem libraries poselib 2.1.0 does not suit; pip install 'poselib==2.0.5'"
    ]


@pytest.mark.parametrize(("module", "package"), [("cv2", "opencv"), ("poselib", "poselib")])
def test_a_missing_library_is_a_finding_and_no_traceback(module, package):
    code = f"import sys; sys.modules['{module}'] = None; import mvloma_ros.__main__"
    command = [sys.executable, "-c", code, "doctor"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert f"{module} is missing; pip install '{package}" in result.stdout
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)


def test_ros_is_needed_only_for_live_topics(doctor, monkeypatch):
    monkeypatch.delenv("AMENT_PREFIX_PATH", raising=False)
    monkeypatch.setattr(install, "find_spec", lambda name: None)
    assert says(doctor(), r"warning ROS rclpy is missing.*source .*\[ros\] extra")
    assert says(doctor("--live"), "problem ROS rclpy is missing")


def test_a_stock_install_must_have_the_messages_and_no_wheels(doctor, monkeypatch, tmp_path):
    index = tmp_path / "share/ament_index/resource_index/packages"
    index.mkdir(parents=True)
    (index / "rclpy").touch()
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path))
    monkeypatch.setattr(install, "find_spec", lambda name: name == "rclpy")
    monkeypatch.setattr(install, "_version", {"ros-rclpy": "7.1.6"}.get)
    assert says(doctor(), f"problem ROS .*mixed with the install in {tmp_path}; make a new")
    monkeypatch.setattr(install, "_version", {}.get)
    assert says(doctor(), "problem ROS mvloma_msgs is missing; run `colcon build`")


@pytest.mark.parametrize("model", ["mvloma-s", "loma-l"])
def test_absent_weights_are_named_and_not_fetched(doctor, monkeypatch, tmp_path, model):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(torch.hub, "get_dir", lambda: str(tmp_path))
    monkeypatch.setattr("mvloma_ros.models.downloads.WeightsFile._announce", pytest.fail)
    assert says(doctor("--model", model), f"warning model .*`mvloma download {model}`")
    lines = doctor("--model", model, "--weights-folder", tmp_path)
    assert says(lines, "problem model .*`mvloma download` fetches it")
    assert not any(tmp_path.iterdir())


def test_the_users_device_and_model_are_checked(doctor, monkeypatch):
    lines = doctor("--device", "cuda:99", "--model", "mvloma-xxl")
    assert says(lines, "problem device .*'cuda:99' .*; use auto, cpu")
    assert says(lines, "problem model no model 'mvloma-xxl'; use .*mvloma-xs")
    monkeypatch.setattr(runtime, "_has_native_bf16", lambda device: False)
    assert says(doctor("--precision", "bf16"), "warning device .*set precision to auto")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr("shutil.which", lambda name: name)
    assert says(doctor(), "warning device .*install a CUDA build")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["bag", "--live"], "not allowed with"),
        (["--live", "--seconds", "nan"], "--seconds must be above 0"),
        (["--image-topic", "/left"], "need a recording, or --live"),
        (["--window", "1"], "window"),
    ],
)
def test_bad_flags_are_refused(refusal, words, cause):
    assert cause in refusal("doctor", *words)
