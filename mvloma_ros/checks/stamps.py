"""The images' times."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from mvloma_ros.checks.findings import Finding, fault, ok, warning
from mvloma_ros.core.pose import Array

_MANY = 0.25
"""A share of the frames. Fewer are hiccups, and more a fault of the driver."""
_SLOW_HZ = 4.5
"""Just under 5 Hz. Slower, a hand-held camera's frames barely overlap."""
_CLOCK_SECONDS = 2.0
"""No transport takes this long, so the stamps are of another clock."""
STAMP_IT = "make the driver stamp each image with the time of its exposure"


def check_stamps(stamps_ns: Sequence[int]) -> Iterator[Finding]:
    steps, count = _steps(stamps_ns), len(stamps_ns)
    if repeats := int((steps == 0).sum()):
        text = f"{repeats} of {count} repeat the last, and are dropped; {STAMP_IT}"
        yield fault("stamps", text, repeats > _MANY * count)
    if backwards := int((steps < 0).sum()):
        yield fault(
            "stamps",
            f"{backwards} of {count} go back, by up to {-steps.min():.3g} s, which drops the frame "
            "or starts a new run; keep to one publisher and one clock, and do not loop a bag",
            backwards > _MANY * count,
        )
    if count < 2:
        yield warning("rate", "there is only one image; an edge needs two")
    elif (steps > 0).any():
        if (steps > 0).all():
            yield ok("stamps", f"all {count} rise")
        yield _check_rate(1 / float(np.median(steps[steps > 0])), skipped_share(stamps_ns))


def check_clock(lag: float, simulated: bool) -> Finding:
    """`lag` is how many seconds after their stamps images arrive, by this machine's clock."""
    if abs(lag) < _CLOCK_SECONDS:
        return ok("clock", f"images arrive {1e3 * lag:.0f} ms after their stamps")
    fix = "/clock is published, so run the nodes with use_sim_time:=true"
    if not simulated:
        fix = "synchronise the camera's host, or play a bag with --clock and set use_sim_time:=true"
    side = "behind" if lag > 0 else "ahead of"
    return warning("clock", f"stamps are {abs(lag):.0f} s {side} this machine's clock; {fix}")


def skipped_share(stamps_ns: Sequence[int]) -> float:
    """Of the frames that a steady camera would have made."""
    steps = _steps(stamps_ns)
    if not len(steps := steps[steps > 0]):
        return 0.0
    periods = np.maximum(np.round(steps / np.median(steps)), 1)
    return float(1 - len(steps) / periods.sum())


def _steps(stamps_ns: Sequence[int]) -> Array:
    """Seconds from each stamp to the next."""
    return np.array([(later - earlier) / 1e9 for earlier, later in pairwise(stamps_ns)])


def _check_rate(hertz: float, skipped: float) -> Finding:
    rate = f"{hertz:.3g} images a second"
    if skipped > _MANY:
        fix = "lower the camera's size or rate, or compress its images"
        return warning("rate", f"{rate}, but gaps leave out {skipped:.0%} of them; {fix}")
    if hertz < _SLOW_HZ:
        return warning("rate", f"only {rate}; raise the camera's rate, or move it slowly")
    return ok("rate", rate)
