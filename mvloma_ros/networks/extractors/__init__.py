"""What finds keypoints in an image and describes them."""
