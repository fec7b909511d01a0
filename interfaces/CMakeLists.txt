cmake_minimum_required(VERSION 3.16)
project(mvloma_msgs)
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(builtin_interfaces REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(sensor_msgs REQUIRED)
find_package(std_msgs REQUIRED)
rosidl_generate_interfaces(${PROJECT_NAME}
  msg/Edge.msg msg/Keyframe.msg msg/KeyframeRequest.msg msg/LocalMap.msg msg/Loop.msg
  msg/Neighbors.msg msg/PlacedKeyframe.msg msg/Snapshot.msg msg/StarEdges.msg msg/Tracking.msg
  srv/MapFile.srv srv/MatchStar.srv
  DEPENDENCIES builtin_interfaces geometry_msgs sensor_msgs std_msgs)
ament_export_dependencies(rosidl_default_runtime)
ament_package()
