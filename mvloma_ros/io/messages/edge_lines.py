"""edges.jsonl: one edge a line."""

import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from mvloma_ros.core.errors import InputError
from mvloma_ros.core.estimate import Scale, Status
from mvloma_ros.core.pose import Pose
from mvloma_ros.core.star import Edge, Keyframe, Star
from mvloma_ros.io.tables import read_text

logger = logging.getLogger(__name__)


class EdgeRecord(BaseModel):
    """An edge without its matches. A failed edge has no rotation or translation."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    center: str | None = None
    neighbor: str | None = None
    center_stamp_ns: int
    neighbor_stamp_ns: int
    status: Status
    scale: Scale
    num_matches: int
    num_inliers: int
    rotation_xyzw: Annotated[list[float], Field(min_length=4, max_length=4)] | None
    translation: Annotated[list[float], Field(min_length=3, max_length=3)] | None
    parallax_degrees: float | None = None
    covariance: list[float] | None = None
    run_id: int | None = None
    center_id: int | None = None
    neighbor_id: int | None = None
    format_version: Literal[1] = 1

    @classmethod
    def of(
        cls, center: Keyframe, edge: Edge, center_name: str = "", neighbor_name: str = ""
    ) -> "EdgeRecord":
        estimate, pose = edge.estimate, edge.estimate.neighbor_from_center
        return cls(
            center=center_name or None,
            neighbor=neighbor_name or None,
            center_stamp_ns=center.stamp_ns,
            neighbor_stamp_ns=edge.neighbor_stamp_ns,
            status=estimate.status,
            scale=estimate.scale,
            num_matches=len(edge.matches),
            num_inliers=int(estimate.inliers.sum()),
            rotation_xyzw=pose.quat_xyzw.tolist() if pose else None,
            translation=pose.translation.tolist() if pose else None,
            parallax_degrees=estimate.parallax,
            covariance=estimate.covariance.ravel().tolist(),
            run_id=center.key.run_id,
            center_id=center.key.id,
            neighbor_id=edge.neighbor.id,
        )

    @property
    def neighbor_from_center(self) -> Pose | None:
        if self.status is Status.FAILED or not any(self.rotation_xyzw or ()):
            return None
        return Pose.from_quat_xyzw(self.rotation_xyzw or (), self.translation or (0, 0, 0))


def edge_records(star: Star) -> Iterator[EdgeRecord]:
    """Of a star that the front end has made. No edge of a result file spans two runs."""
    for edge, frame in zip(star.edges_in_run, star.frames[1:], strict=False):
        yield EdgeRecord.of(star.center, edge, star.frames[0].name, frame.name)


def edge_lines(star: Star, with_matches: bool = False) -> Iterator[str]:
    for edge, record in zip(star.edges_in_run, edge_records(star), strict=True):
        line = record.model_dump(mode="json")
        if with_matches:
            arrays = vars(edge.matches) | {"inliers": edge.estimate.inliers}
            line["matches"] = {name: values.tolist() for name, values in arrays.items()}
        yield json.dumps(line) + "\n"


def read_edges(path: Path) -> list[EdgeRecord]:
    """A full disk or a power cut can leave half a last line, which is left out."""
    records, lines = [], read_text(path).split("\n")
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        try:
            records.append(EdgeRecord.model_validate_json(line))
        except ValidationError as error:
            problem = error.errors()[0]
            if records and number == len(lines) and problem["type"] == "json_invalid":
                logger.warning("%s is cut short; its last line, %d, is left out", path, number)
                break
            cause = " ".join([*map(str, problem["loc"]), problem["msg"]])
            raise InputError(f"{path}, line {number} is not an edge of format 1: {cause}") from None
    return records
