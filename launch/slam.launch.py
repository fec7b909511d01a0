"""Starts the star matcher, the tracker and loop closure. It takes the matcher's arguments too."""

from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, OpaqueFunction
from launch_ros.actions import Node

from launch import LaunchContext, LaunchDescription

SHARE = Path(get_package_share_directory("mvloma_ros"))
# Each is by default as in params_file.
PARAMETERS = {
    "load_map": "a saved map to relocalise in",
    "publish_tf": "true to publish map -> odom -> base",
    "base_frame": "the frame whose pose is published",
}


def back_end(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    overrides = {name: given[name] for name in PARAMETERS if given[name]}
    nodes = [
        Node(
            package="mvloma_ros",
            executable=name,
            name=name,
            namespace=given["namespace"],
            parameters=[Path(given["params_file"]).expanduser(), *[overrides] * bool(overrides)],
            remappings=[("mvloma/edges", given["edges_topic"] or "mvloma/edges")],
            output="screen",
        )
        for name in ("tracker", "loop_closure")
    ]
    if given["rviz"].lower() in ("true", "1"):
        frame = "map" if given["depth_topic"] else "map_unscaled"
        arguments = ["-d", str(SHARE / "config" / "slam.rviz"), "-f", frame]
        nodes.append(
            Node(
                package="rviz2",
                executable="rviz2",
                namespace=given["namespace"],
                arguments=arguments,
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
            DeclareLaunchArgument("rviz", default_value="false", description="also start RViz"),
            IncludeLaunchDescription(str(SHARE / "launch" / "star_matcher.launch.py")),
            OpaqueFunction(function=back_end),
        ]
    )
