"""Measurements of speed and accuracy, beside peers. Run as `python -m benchmarks.NAME`."""

from mvloma_ros.cores import share_cores

share_cores()  # as the `mvloma` command does
