# A wheeled robot with an RGB-D camera, as in docs/navigation.md. Give this file to slam.launch.py
# as params_file, and to robot_localization's ekf_node.
/**:
  ros__parameters:
    planar: true
    base_frame: base_link
    publish_tf: true
    # The filter below publishes odom -> base_link. Set this to false to do without it.
    external_odom: true

ekf_filter_node:
  ros__parameters:
    frequency: 30.0
    two_d_mode: true
    publish_tf: true
    map_frame: map
    odom_frame: odom
    base_link_frame: base_link
    world_frame: odom
    # Only speeds are fused: two drifting positions would pull against each other.
    # The order is x, y, z, roll, pitch, yaw; then their speeds; then the accelerations.
    odom0: mvloma/odometry
    odom0_config: [false, false, false, false, false, false,
                   true,  true,  false, false, false, true,
                   false, false, false]
    odom1: wheel/odometry
    odom1_config: [false, false, false, false, false, false,
                   true,  true,  false, false, false, true,
                   false, false, false]
