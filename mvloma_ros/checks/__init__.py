"""Checks of a camera's stream. The node, replay, `mvloma match` and the doctor all run these."""
