"""Where the camera sits on the robot."""

from dataclasses import dataclass, field

from mvloma_ros.core.pose import BODY_FROM_OPTICAL, Pose


@dataclass(frozen=True)
class Mount:
    """By default the base is the camera's optical frame."""

    base: str = "camera"
    camera_from_base: Pose = field(default_factory=Pose.identity)
    origin: Pose = BODY_FROM_OPTICAL
    """The first camera's pose, so that z is up."""

    def at_scale(self, metric: bool) -> "Mount":
        """A lever arm in metres means nothing to unscaled poses, so they go without."""
        if metric:
            return self
        return Mount(self.base, self.camera_from_base.scaled(0), self.origin.scaled(0))
