"""A camera's lens, and where it sits on the robot."""
