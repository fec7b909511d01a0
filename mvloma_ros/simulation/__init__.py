"""Rendered scenes with exact depth and poses, for training, tests and the demo."""
