"""Measurements of speed and accuracy, beside peers. Run as `python -m benchmarks.NAME`."""

from mvloma_ros.core.process import tune_process

tune_process()  # as the `mvloma` command does
