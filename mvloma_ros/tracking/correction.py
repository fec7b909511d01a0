"""The transform map -> odom: what the map knows that the odometry does not."""

from mvloma_ros.core.pose import Pose
from mvloma_ros.tracking.fix import Fix, State

_GRACE_NS = 5_000_000_000
"""After a loss, the time that the map gets to find the camera again: a few searches."""


class Correction:
    """It stays as it is while the camera is blind, so that the robot goes on by its odometry."""

    def __init__(self, starts_in_map: bool) -> None:
        self.map_from_odom = Pose.identity()
        self.detached = not starts_in_map
        """Whether the robot's place in the map is unknown, and the transform is a submap's."""
        self._lost_ns: int | None = None
        self._bridged = True

    def update(self, fix: Fix, odom_from_base: Pose, bridged: bool) -> None:
        """`bridged` says that this odometry does not depend on the camera."""
        if fix.state is State.LOST:
            self._lost_ns, self._bridged = fix.stamp_ns, self._bridged and bridged
        in_submap = fix.tie is not None and fix.tie.detached
        if fix.map_pose and not in_submap:
            self.detached, self._lost_ns, self._bridged = False, None, True
        elif self._lost_ns is None:
            self.detached |= in_submap
        else:
            self.detached |= not self._bridged and fix.stamp_ns - self._lost_ns > _GRACE_NS
        if fix.map_pose and self.detached == in_submap:
            self.map_from_odom = fix.map_pose @ odom_from_base.inverse()
