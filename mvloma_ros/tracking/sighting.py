"""A frame that has been tracked."""

from dataclasses import dataclass

from mvloma_ros.core.pose import Pose
from mvloma_ros.geometry.resection import Exposure
from mvloma_ros.tracking.pyramid import Pyramid


@dataclass(frozen=True)
class Sighting:
    stamp_ns: int
    image: Pyramid
    view: Exposure
    depth: float
    """The typical distance of its scene."""

    @property
    def pose(self) -> Pose:
        return self.view.pose
