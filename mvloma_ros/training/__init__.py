"""Ground truth for keypoints, the losses and the training loop."""
