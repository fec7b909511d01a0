"""What the tracker gives out."""

from dataclasses import dataclass
from enum import Enum

from mvloma_ros.core.local_map import Placed, Similarity
from mvloma_ros.core.pose import Array, Pose


class State(str, Enum):
    LOST = "lost"
    TRACKING = "tracking"
    WEAK = "weak"
    """Few points hold the pose, or the camera travels and knows no depths yet."""


@dataclass(frozen=True)
class Tie:
    """Where the tracker's own frame lies in the map, by the last keyframe that the map placed."""

    keyframe: Placed
    map_from_own: Similarity
    scaled: bool
    """Whether that scale was measured. One camera's first keyframe has nothing to measure it by."""
    metric: bool
    detached: bool
    revision: int

    def in_map(self, own: Pose) -> Pose:
        return self.map_from_own.pose @ own.scaled(self.map_from_own.scale)


@dataclass(frozen=True)
class Fix:
    """Poses are the base's. Covariances are [6, 6], and the twist is on the base's own axes."""

    stamp_ns: int
    state: State
    metric: bool
    known: bool
    """If not, the step to this pose is a guess, and the covariances are without bound."""
    pose: Pose
    """In the odometry's frame."""
    covariance: Array
    twist: Array
    twist_covariance: Array
    on_wheels: bool
    """Whether wheel odometry covers the time since the last fix."""
    tie: Tie | None
    map_pose: Pose | None
    """None while the camera does not know it, and if the map is not at the odometry's scale."""
