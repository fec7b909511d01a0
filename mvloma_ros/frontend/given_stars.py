"""Matching stars that the user has chosen."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from mvloma_ros.checks.monitor import StreamMonitor
from mvloma_ros.core.frame import Frame
from mvloma_ros.core.star import Star
from mvloma_ros.frontend.registration import RegistrationCheck
from mvloma_ros.frontend.solver import StarSolver, View


def solve_given(
    solver: StarSolver,
    monitor: StreamMonitor,
    frames: Iterable[tuple[int, Frame]],
    stars: Sequence[Sequence[int]],
) -> Iterator[Star]:
    """Each star is a centre's number and then its neighbours'; they are solved in their order.

    `frames` are numbered and read once. A view is kept only until its last star.
    """
    uses = Counter(number for star in stars for number in star)
    views: dict[int, View] = {}
    frames, registration = iter(frames), RegistrationCheck()
    for star in stars:
        while not views.keys() >= set(star):
            number, frame = next(frames)
            views[number] = solver.view(monitor.admit(frame), number)
            monitor.saw(frame, blank=not len(views[number].features))
        center, *neighbors = (views[number] for number in star)
        monitor.solved(solved := solver.solve(center, neighbors, registration=registration))
        yield solved
        uses.subtract(star)
        for number in {number for number in star if not uses[number]}:
            del views[number]
