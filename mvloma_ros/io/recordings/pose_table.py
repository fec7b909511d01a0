"""Poses over time in a text file, whose header names the columns. Without one it is TUM's."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mvloma_ros.core.errors import InputError
from mvloma_ros.core.pose import Pose
from mvloma_ros.io.tables import Row, read_stamped_rows, read_text

_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6}
_METRES = {"mm": 1e-3, "cm": 1e-2}
_UNIT = r"\s*[\[(]([^\])]*)[\])]|_(ns|us|ms|mm|cm|m|s)$"
_POSITION = re.compile(r"^$|^[pt](\b|_)|pos(?!e)|trans|pose\W*$")


@dataclass(frozen=True)
class _Columns:
    time: int = 0
    pose: Sequence[int] = range(1, 8)
    """tx ty tz qx qy qz qw."""
    width: int = 8
    unit_ns: int = 0
    metres: float = 1.0
    fraction: int | None = None
    """Nanoseconds to add to the time."""


_EUROC = _Columns(pose=(1, 2, 3, 5, 6, 7, 4), width=17)


def parse_pose(numbers: Sequence[Any]) -> Pose:
    """From tx ty tz qx qy qz qw."""
    try:
        values = np.array(numbers, np.float64)
    except ValueError:
        values = np.empty(0)
    if len(values) != 7 or not np.isfinite(values).all():
        raise InputError(
            f"expected the 7 numbers tx ty tz qx qy qz qw, not {' '.join(map(str, numbers))}"
        )
    if abs(np.linalg.norm(values[3:]) - 1) > 0.05:
        raise InputError(f"qx qy qz qw = {values[3:].tolist()} is not a unit quaternion")
    return Pose.from_quat_xyzw(values[3:], values[:3])


def read_pose_table(path: Path, unit_ns: int = 0) -> list[tuple[int, Pose]]:
    """`unit_ns` is that of the times, if the header gives none. By default their size tells."""
    rows = read_stamped_rows(path)
    width, above = len(rows[0].fields), read_text(path).splitlines()[: rows[0].number - 1]
    named = next(filter(None, (_columns(line, width) for line in reversed(above))), None)
    if named is None and width == 12:
        raise rows[0].error("it looks like KITTI's poses, which have no times; give sequences/NN")
    columns = named or (_EUROC if width == _EUROC.width else _Columns())
    return [_sample(row, columns, columns.unit_ns or unit_ns) for row in rows]


def _sample(row: Row, columns: _Columns, unit_ns: int) -> tuple[int, Pose]:
    if len(row.fields) != columns.width:
        raise row.error(
            f"expected {columns.width} columns, with a time and the 7 numbers tx ty tz qx qy qz "
            f"qw, not {len(row.fields)}"
        )
    stamp_ns = row.stamp_ns(columns.time, unit_ns)
    if columns.fraction is not None:
        stamp_ns += row.stamp_ns(columns.fraction, unit_ns=1)
    try:
        pose = parse_pose([row.fields[column] for column in columns.pose])
    except InputError as error:
        raise row.error(f"after the time, {error}") from None
    return stamp_ns, pose.scaled(columns.metres)


def _columns(line: str, width: int) -> _Columns | None:
    """None unless the line names a time, a position and a quaternion."""
    cells = _cells(line.lower().replace('"', "").lstrip("#% \t"), width)
    names = [re.sub(_UNIT, "", cell) for cell in cells]
    units = ["".join(next(iter(re.findall(_UNIT, cell)), ())) for cell in cells]
    vectors: dict[str, dict[str, int]] = {}
    for column, name in enumerate(names):
        if found := re.fullmatch(r"(.*)([xyzw])|(q_?)([0-3])", name):
            axis = found[2] or "wxyz"[int(found[4])]
            vectors.setdefault(found[3] or found[1], {}).setdefault(axis, column)
    quaternion = next((axes for axes in vectors.values() if len(axes) == 4), None)
    triples = {stem: axes for stem, axes in vectors.items() if axes.keys() == set("xyz")}
    times = [c for c, name in enumerate(names) if re.search(r"time|stamp|^(t|secs?)$", name)]
    if not (quaternion and triples and times):
        return None
    position = triples[next(filter(_POSITION.search, triples), next(iter(triples)))]
    time = next((column for column in times if "stamp" in names[column]), times[0])
    return _Columns(
        time,
        [*(position[axis] for axis in "xyz"), *(quaternion[axis] for axis in "xyzw")],
        width,
        _NANOSECONDS.get(units[time], 0),
        _METRES.get(units[position["x"]], 1.0),
        next((c for c, name in enumerate(names) if re.search(r"n(ano)?secs?$", name)), None),
    )


def _cells(header: str, width: int) -> list[str]:
    """One for each column. Prose may surround the names, as in `format: time tx ty ...`."""
    parted = re.findall(r"(?:[^,;\t\[(]|[\[(][^\])]*[\])])+", header)
    if len(cells := [cell.strip() for cell in parted if cell.strip()]) == width:
        return cells
    words = re.findall(r"[^\s,;:\[(]+(?:\s*[\[(][^\])]*[\])])?", header)
    if len(words) > width:
        start = next((n for n, word in enumerate(words) if re.search(r"time|stamp", word)), 0)
        words = words[min(start, len(words) - width) :]
    return words[:width]
