"""The requirements on each platform, the launch files and RViz's configuration."""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
import yaml
from packaging.requirements import Requirement

from mvloma_ros.core.settings import AllSettings

ROOT = Path(__file__).parents[1]


def required(file, python, machine):
    lines = (line.partition("#")[0] for line in (ROOT / "requirements" / file).open())
    listed = [Requirement(line.strip()) for line in lines if line.strip() and line[0] != "-"]
    platform = {"python_version": python, "platform_machine": machine, "sys_platform": "linux"}
    chosen = [each for each in listed if not each.marker or each.marker.evaluate(platform)]
    assert len({each.name for each in chosen}) == len(chosen)
    return {each.name: each.specifier for each in chosen}


def test_python_3_10_asks_only_for_what_is_built_for_it():
    assert required("base.txt", "3.10", "x86_64")["gtsam"].contains("4.3a1")
    assert "kornia" not in required("public.txt", "3.10", "x86_64")
    assert "kornia" in required("public.txt", "3.11", "x86_64")


def test_aarch64_accepts_poselibs_source_build_and_asks_for_no_x86_wheel():
    assert required("base.txt", "3.10", "aarch64")["poselib"].contains("2.0.4")
    assert not required("base.txt", "3.10", "x86_64")["poselib"].contains("2.0.4")
    assert required("ros.txt", "3.12", "aarch64") == {}
    assert "pycolmap" not in required("train.txt", "3.12", "aarch64")


def test_a_robot_keeps_the_numpy_and_opencv_that_cv_bridge_was_built_for():
    robot = required("robot.txt", "3.12", "x86_64")
    assert [robot["numpy"].contains(version) for version in ("1.26.4", "2.0")] == [True, False]
    assert not robot["opencv-python-headless"].contains("5.0")


@pytest.fixture
def launched(monkeypatch):
    """The nodes of slam.launch.py and of the file that it includes. `launch` is not on PyPI."""
    ros, defaults = MagicMock(), {}
    ros.get_package_share_directory.return_value = str(ROOT)
    ros.Node = SimpleNamespace
    ros.DeclareLaunchArgument = lambda name, default_value, **_: defaults.update(
        {name: default_value}
    )
    for name in "launch", "launch.actions", "launch_ros.actions", "ament_index_python.packages":
        monkeypatch.setitem(sys.modules, name, ros)
    for name in "star_matcher", "slam":
        runpy.run_path(str(ROOT / f"launch/{name}.launch.py"))["generate_launch_description"]()

    def launch(**given):
        context = SimpleNamespace(launch_configurations=defaults | given)
        functions = (call.kwargs["function"] for call in ros.OpaqueFunction.call_args_list)
        return {
            node.executable: next((p for p in node.parameters or () if isinstance(p, dict)), {})
            for function in functions
            for node in function(context)
        }

    return launch


def test_every_node_follows_use_sim_time(launched):
    nodes = "star_matcher", "tracker", "loop_closure", "rviz2"
    expected = dict.fromkeys(nodes, {"use_sim_time": True})  # noqa: RUF024
    assert launched(use_sim_time="True", rviz="true") == expected
    assert launched(use_sim_time="false")["tracker"] == {"use_sim_time": False}
    assert launched() == {name: {} for name in nodes[:3]}


def test_the_tracker_gets_the_cameras_arguments_and_the_wheels(launched):
    nodes = launched(depth_topic="/depth", wheel_odometry_topic="/odom", mask="robot.png")
    assert nodes["star_matcher"] == {"depth": True, "mask": "robot.png"}
    assert nodes["tracker"] == nodes["star_matcher"] | {"wheel_odometry": True}


def test_the_example_robots_file_holds_settings_that_exist():
    sections = yaml.safe_load((ROOT / "config/rgbd_robot.yaml").read_text())
    assert AllSettings(**sections["/**"]["ros__parameters"]).external_odom
    assert len(sections["ekf_filter_node"]["ros__parameters"]["odom0_config"]) == 15


def test_rviz_starts_with_its_panels_shown():
    window = yaml.safe_load((ROOT / "config/slam.rviz").read_text())["Window Geometry"]
    assert (window["Hide Left Dock"], window["Hide Right Dock"]) == (False, False)
