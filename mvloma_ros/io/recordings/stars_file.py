"""stars.txt: on each line a centre and then its neighbours, by listed path or by time."""

from collections.abc import Sequence
from pathlib import Path

from mvloma_ros.core.errors import InputError
from mvloma_ros.core.limits import MAX_VIEWS
from mvloma_ros.io.recordings.recording import Recording
from mvloma_ros.io.tables import Row, read_rows


def read_stars(path: Path, recording: Recording) -> list[list[int]]:
    """Each star's frames, by their place in `recording`."""
    rows = read_rows(path)
    if not rows:
        raise InputError(f"{path} lists no stars; write a centre and its neighbours on each line")
    places: dict[str | int, int] = {}
    for place, entry in enumerate(recording):
        places[entry.name] = places[entry.stamp_ns] = place
    return [_star(row, places) for row in rows]


def _star(row: Row, places: dict[str | int, int]) -> list[int]:
    if not 2 <= len(row.fields) <= MAX_VIEWS:
        raise row.error(f"a star is a centre and 1 to {MAX_VIEWS - 1} neighbours")
    star = []
    for column, field in enumerate(row.fields):
        is_time = field not in places and field.replace(".", "", 1).isdigit()
        key = row.stamp_ns(column) if is_time else field.replace("\\", "/")
        if key not in places:
            raise row.error(f"no frame '{field}'; name frames as rgb.txt does, or by their time")
        star.append(places[key])
    return star


def edge_stamps(stars: Sequence[Sequence[int]], recording: Recording) -> list[tuple[int, int]]:
    """The (centre, neighbour) stamps of every edge."""
    stamps = [entry.stamp_ns for entry in recording]
    return [(stamps[center], stamps[other]) for center, *others in stars for other in others]
