"""As the `mvloma` command does, before any test imports torch."""

from mvloma_ros.core.process import share_cores

share_cores()
