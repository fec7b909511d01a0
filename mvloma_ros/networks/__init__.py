"""The torch modules and their checkpoints. They import without ROS or PoseLib."""
