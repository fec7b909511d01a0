cmake_minimum_required(VERSION 3.16)
project(mvloma_ros)

# Build the nested mvloma_msgs package first, and always by copying: ament's --symlink-install
# redefines install(), and doing that twice in one CMake run recurses forever.
set(AMENT_CMAKE_SYMLINK_INSTALL OFF)
add_subdirectory(interfaces)
unset(AMENT_CMAKE_SYMLINK_INSTALL)

find_package(ament_cmake REQUIRED)
ament_python_install_package(mvloma_ros)
install(PROGRAMS scripts/star_matcher scripts/tracker scripts/loop_closure
  DESTINATION lib/${PROJECT_NAME})
install(PROGRAMS scripts/mvloma DESTINATION bin)
install(DIRECTORY launch config examples requirements DESTINATION share/${PROJECT_NAME})
ament_package()
