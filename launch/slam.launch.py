"""Starts the star matcher, the tracker and loop closure. It takes the matcher's arguments too."""

from pathlib import Path
from runpy import run_path

from ament_index_python.packages import get_package_share_directory
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, OpaqueFunction
from launch_ros.actions import Node

from launch import LaunchContext, LaunchDescription

SHARE = Path(get_package_share_directory("mvloma_ros"))
MATCHER = run_path(str(SHARE / "launch" / "star_matcher.launch.py"))
# Each is by default as in params_file.
PARAMETERS = {
    "load_map": "a saved map to relocalise in",
    "localize": "true to leave that map as it is",
    "publish_tf": "true to publish map -> odom -> base",
    "external_odom": "true if another node publishes odom -> base",
    "planar": "true for a robot that drives on a level floor",
    "base_frame": "the frame whose pose is published",
    "camera_axes": "optical or body: the axes of the frame that images are stamped with",
}


def back_end(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    overrides, remappings = MATCHER["node_arguments"](given)
    clock = {name: value for name, value in overrides.items() if name == "use_sim_time"}
    overrides |= {name: given[name] for name in PARAMETERS if given[name]}
    if given["wheel_odometry_topic"]:
        overrides["wheel_odometry"] = True
        remappings.append(("wheel/odometry", given["wheel_odometry_topic"]))
    nodes = [
        Node(
            package="mvloma_ros",
            executable=name,
            name=name,
            namespace=given["namespace"],
            parameters=[Path(given["params_file"]).expanduser(), *[overrides] * bool(overrides)],
            remappings=remappings,
            output="screen",
            # Launch would kill it 10 s after Ctrl-C, and a large map takes longer to save.
            sigkill_timeout="600",
        )
        for name in ("tracker", "loop_closure")
    ]
    if given["rviz"].lower() in ("true", "1"):
        frame = "map" if given["depth_topic"] or given["wheel_odometry_topic"] else "map_unscaled"
        arguments = ["-d", str(SHARE / "config" / "slam.rviz"), "-f", frame]
        nodes.append(
            Node(
                package="rviz2",
                executable="rviz2",
                namespace=given["namespace"],
                arguments=arguments,
                parameters=[clock] if clock else None,
            )
        )
    return nodes


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            *(
                DeclareLaunchArgument(name, default_value="", description=about)
                for name, about in PARAMETERS.items()
            ),
            DeclareLaunchArgument(
                "wheel_odometry_topic",
                default_value="",
                description="nav_msgs/Odometry of the wheels",
            ),
            DeclareLaunchArgument("rviz", default_value="false", description="also start RViz"),
            IncludeLaunchDescription(str(SHARE / "launch" / "star_matcher.launch.py")),
            OpaqueFunction(function=back_end),
        ]
    )
