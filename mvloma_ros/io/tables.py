"""Text files: YAML, and the rows of image lists, stars and trajectories."""

import re
from dataclasses import dataclass
from decimal import Decimal
from itertools import dropwhile
from pathlib import Path
from typing import Any

import yaml

from mvloma_ros.core.errors import InputError

_FIELD = re.compile(r'"([^"]*)"|([^\s,;]+)')
# No clock reads this many seconds, so a larger stamp is in nanoseconds.
_NANOSECONDS_FROM = 10**16


@dataclass(frozen=True)
class Row:
    path: Path
    number: int
    fields: list[str]

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self.number}: {problem}")

    def stamp_ns(self, column: int = 0, unit_ns: int = 0) -> int:
        """Without a unit, the number's size tells nanoseconds from seconds."""
        try:
            value = Decimal(self.fields[column])
            stamp_ns = int(value * (unit_ns or (1 if value >= _NANOSECONDS_FROM else 10**9)))
        except (ArithmeticError, ValueError):
            stamp_ns = -1
        if not 0 <= stamp_ns < 2**31 * 10**9:
            raise self.error(f"'{self.fields[column]}' is not a time in seconds")
        return stamp_ns


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error


class _Loader(yaml.SafeLoader):
    """Reads OpenCV's tagged matrices as plain mappings."""


_Loader.add_multi_constructor(
    "tag:yaml.org,2002:opencv-", lambda loader, _, node: loader.construct_mapping(node, deep=True)
)


def read_yaml(path: Path) -> dict[str, Any]:
    # OpenCV's first line, %YAML:1.0, is not valid YAML, and PyYAML takes no tab after a word.
    text = re.sub(r"(?m)^%YAML.*|(?<=\S) *\t[ \t]*", " ", read_text(path))
    try:
        content = yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict | None):
        raise InputError(f"{path} must hold `name: value` lines")
    return content or {}


def read_rows(path: Path) -> list[Row]:
    """Spaces, tabs, commas or semicolons part fields, unless in quotes; `#` starts a comment."""
    rows = []
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        content = re.split(r"(?:^|\s)#", line, maxsplit=1)[0]
        if fields := [
            quoted or plain for quoted, plain in _FIELD.findall(content) if quoted or plain
        ]:
            rows.append(Row(path, number, fields))
    return rows


def read_stamped_rows(path: Path) -> list[Row]:
    """Rows that start with a time. Titles and headers above them are left out."""
    rows = list(dropwhile(_is_header, read_rows(path)))
    if not rows:
        raise InputError(f"{path} has no rows")
    return rows


def _is_header(row: Row) -> bool:
    """A title may hold a number. A row with several is data, though its time be wrong."""
    numeric = [bool(re.match(r"[-+.]?\d", field)) for field in row.fields]
    return not numeric[0] and 2 * sum(numeric) <= len(numeric) + 1
