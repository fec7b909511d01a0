<?xml version="1.0"?>
<package format="3">
  <name>mvloma_msgs</name>
  <version>0.3.0</version>
  <description>Messages of mvloma_ros: stars of keyframe matches and relative poses.</description>
  <maintainer email="maintainers@example.com">The mvloma_ros maintainers</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>ament_cmake</buildtool_depend>
  <buildtool_depend>rosidl_default_generators</buildtool_depend>
  <depend>builtin_interfaces</depend>
  <depend>geometry_msgs</depend>
  <depend>sensor_msgs</depend>
  <depend>std_msgs</depend>
  <exec_depend>rosidl_default_runtime</exec_depend>
  <member_of_group>rosidl_interface_packages</member_of_group>

  <export><build_type>ament_cmake</build_type></export>
</package>
