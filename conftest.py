"""As the `mvloma` command does, before any test imports torch."""

from mvloma_ros.cores import share_cores

share_cores()
