"""As the `mvloma` command does, before any test imports torch."""

from mvloma_ros.core.process import tune_process

tune_process()
