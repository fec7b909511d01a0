"""The doctor in one process, cameras in another, and DDS between them."""

import json
import re
from pathlib import Path

import pytest
from support import write_camera

from mvloma_ros.core.camera import Camera

BARE = ["--image-topic", "/bare/image_raw"]
# Name -> flags, and the lines that must appear. {} is a folder with the files.
CASES = {
    "sound": (
        ["--depth"],
        "ok +image",
        "ok +clock",
        "ok +calibration +64x48",
        "ok +depth .*1.50 m",
    ),
    "calibration file": (
        [*BARE, "--camera", "{}/camera.yaml"],
        "ok +image .*best-effort",
        "ok +calibration",
    ),
    "missing and mistyped": (
        ["--image-topic", "/camera/camera_info", "--info-topic", "/nowhere"],
        "problem +image .*carries sensor_msgs/msg/CameraInfo, .*image_topic, to one of /bare/image",
        "problem +camera_info +/nowhere has no publisher; set --info-topic.*camera_file",
    ),
    "lossy": (
        ["--image-topic", "/lossy/image_raw", "--depth-topic", "/silent/image_raw"],
        "problem +image .*reliable, or .*FASTRTPS_DEFAULT_PROFILES_FILE=/.*config/large-images.xml",
        "problem +depth .*nothing came; check that the driver is streaming",
    ),
    "latched and played": (
        ["--image-topic", "/played/image_raw"],
        "problem +calibration .*camera_calibration.*camera_file",
        "warning +clock +stamps are 100. s behind.*use_sim_time",
    ),
    "parameter file": (
        [*BARE, "--config", "{}/node.yaml"],
        "problem +image .*best-effort.*set reliability to auto",
    ),
    "bad name": (["--image-topic", "no spaces"], "problem +input .*no spaces.*check those names"),
}


@pytest.fixture(scope="module")
def outputs(isolated, tmp_path_factory):
    files = tmp_path_factory.mktemp("doctor")
    write_camera(files / "camera.yaml", Camera(64, 48, 60, 60, 32, 24))
    (files / "node.yaml").write_text("star_matcher: {ros__parameters: {reliability: reliable}}")
    cases = {name: [word.format(files) for word in case[0]] for name, case in CASES.items()}
    result = isolated(Path(__file__).with_name("faulty_cameras.py"), json.dumps(cases))
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("name", CASES)
def test_live_topics(outputs, name):
    (code, output), (_, *expected) = outputs[name], CASES[name]
    for line in expected:
        assert re.search(f"^{line}", output, re.MULTILINE), output
    assert code == (2 if any(line.startswith("problem") for line in expected) else 0), output
