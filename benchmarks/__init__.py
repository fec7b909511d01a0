"""Measurements of speed and accuracy, beside peers. Run as `python -m benchmarks.NAME`."""
