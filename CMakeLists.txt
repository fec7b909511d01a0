cmake_minimum_required(VERSION 3.16)
project(mvloma_ros)

# Build the nested mvloma_msgs package first, and always by copying: ament's --symlink-install
# redefines install(), and doing that twice in one CMake run recurses forever.
set(AMENT_CMAKE_SYMLINK_INSTALL OFF)
add_subdirectory(interfaces)
unset(AMENT_CMAKE_SYMLINK_INSTALL)

find_package(ament_cmake REQUIRED)
ament_python_install_package(mvloma_ros)

# Built in a virtual environment, the programs keep to its Python. It then need not be active at
# launch, where it would shadow the NumPy and OpenCV that the robot's other nodes use.
set(MVLOMA_PYTHON "/usr/bin/env python3" CACHE STRING "What runs the nodes")
if(DEFINED ENV{VIRTUAL_ENV})
  set(MVLOMA_PYTHON "$ENV{VIRTUAL_ENV}/bin/python3" CACHE STRING "What runs the nodes" FORCE)
endif()
foreach(name star_matcher tracker loop_closure mvloma)
  file(READ scripts/${name} script)
  string(REPLACE "/usr/bin/env python3" "${MVLOMA_PYTHON}" script "${script}")
  file(WRITE ${CMAKE_BINARY_DIR}/scripts/${name} "${script}")
  # --symlink-install links to the file as it is, without making it executable.
  file(COPY ${CMAKE_BINARY_DIR}/scripts/${name} DESTINATION ${CMAKE_BINARY_DIR}/programs
    FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ
    WORLD_EXECUTE)
endforeach()
set(programs ${CMAKE_BINARY_DIR}/programs)
install(PROGRAMS ${programs}/star_matcher ${programs}/tracker ${programs}/loop_closure
  DESTINATION lib/${PROJECT_NAME})
install(PROGRAMS ${programs}/mvloma DESTINATION bin)
install(DIRECTORY launch config examples requirements DESTINATION share/${PROJECT_NAME})
ament_package()
