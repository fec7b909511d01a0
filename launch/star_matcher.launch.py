"""Starts the star matcher: camera images in, edges out on /mvloma/edges."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from ament_index_python.packages import get_package_share_directory
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node

from launch import LaunchContext, LaunchDescription

# Argument -> the node's own name for that topic, which is also the default.
TOPICS = {
    "image_topic": "camera/image_raw",
    "camera_info_topic": "camera/camera_info",
    "depth_topic": "camera/depth/image_raw",
    "edges_topic": "mvloma/edges",
}
PARAMETERS = ("model", "device", "threads", "camera_file", "mask", "depth_scale")


def node_arguments(arguments: Mapping[str, str]) -> tuple[dict[str, object], list[tuple[str, str]]]:
    """The parameters and the remappings. slam.launch.py gives them to its nodes too."""
    given = dict(arguments)
    if not given["camera_info_topic"]:
        image = PurePosixPath(given["image_topic"].removesuffix("/compressed"))
        given["camera_info_topic"] = str(image.with_name("camera_info"))
    overrides: dict[str, object] = {name: given[name] for name in PARAMETERS if given[name]}
    if given["use_sim_time"]:
        overrides["use_sim_time"] = given["use_sim_time"].lower() in ("true", "1")
    if given["depth_topic"]:
        overrides["depth"] = True
    return overrides, [
        (name, given[argument]) for argument, name in TOPICS.items() if given[argument]
    ]


def star_matcher(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    params_file = Path(given["params_file"]).expanduser()
    if not params_file.is_file():
        raise RuntimeError(f"params_file {params_file} does not exist")
    overrides, remappings = node_arguments(given)
    node = Node(
        package="mvloma_ros",
        executable="star_matcher",
        name="star_matcher",
        namespace=given["namespace"],
        parameters=[params_file, overrides] if overrides else [params_file],
        remappings=remappings,
        output="screen",
    )
    return [node]


def generate_launch_description() -> LaunchDescription:
    config = Path(get_package_share_directory("mvloma_ros"), "config", "star_matcher.yaml")
    arguments = [
        ("image_topic", TOPICS["image_topic"], "Image or CompressedImage"),
        ("camera_info_topic", "", "CameraInfo; by default the one beside the image topic"),
        ("camera_file", "", "a calibration file, instead of CameraInfo"),
        ("mask", "", "an image that is black where the robot is in view"),
        ("depth_topic", "", "depth registered to the image; giving one makes edges metric"),
        ("depth_scale", "", "the depth image's values a metre, if they are not as in REP 118"),
        ("edges_topic", TOPICS["edges_topic"], "where StarEdges are published"),
        ("model", "", "a model's name or path; by default as in params_file"),
        ("device", "", "auto, cpu, cuda or cuda:N; by default as in params_file"),
        ("threads", "", "CPU threads for the matcher; by default as in params_file"),
        (
            "use_sim_time",
            "",
            "true to follow /clock, as with a simulator or `ros2 bag play --clock`",
        ),
        ("namespace", "", "the namespace of the node and of relative topics"),
        ("params_file", str(config), "a ROS parameter file"),
    ]
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, default, description in arguments
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=star_matcher)])
