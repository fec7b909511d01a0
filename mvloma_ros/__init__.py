"""Multi-view feature matching and relative poses for ROS 2."""

from typing import TYPE_CHECKING, Any

from mvloma_ros.core.process import tune_process

if TYPE_CHECKING:
    from mvloma_ros.matching.star_matcher import StarMatcher

__all__ = ["StarMatcher", "tune_process"]
__version__ = "0.5.0"


def __getattr__(name: str) -> Any:
    # Importing torch takes a second, which `mvloma --help` should not pay.
    if name == "StarMatcher":
        from mvloma_ros.matching.star_matcher import StarMatcher

        return StarMatcher
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
