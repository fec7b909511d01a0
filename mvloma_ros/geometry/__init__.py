"""From matches to poses: two-view estimation and bundle adjustment."""
