"""Rendered scenes, their ground truth, the losses and the training loop."""
