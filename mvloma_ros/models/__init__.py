"""The networks. They need torch, NumPy and safetensors, and neither ROS nor PoseLib."""
