"""Our own types as ROS messages and as JSON lines."""
