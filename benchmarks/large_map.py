"""The back end on a made-up map of 10,000 keyframes: time, memory, and pauses during slow work."""

import argparse
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.memory import mebibytes
from benchmarks.synthetic import Site, line
from mvloma_ros.core.settings import SlamSettings
from mvloma_ros.core.tasks import Task, TaskThreads, run_now
from mvloma_ros.io.maps.map_file import read_map, write_map
from mvloma_ros.system import BackEnd

_SPARE = 4000
"""Keyframes, for those that come during the slow work."""
_PERIOD = 0.2
"""Seconds between those."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keyframes", type=int, default=10_000)
    count = parser.parse_args().keyframes
    threadpool_limits(1, "blas")
    site, threads, start = (
        Site(line(0.3 * np.arange(count + _SPARE)), density=25),
        TaskThreads(),
        [run_now],
    )
    other = Site(site.poses[:130], density=25)
    settings = SlamSettings(map_memory=4096)
    large, small = (
        BackEnd(
            settings, each, lambda u, each=each: each.suggest(u.suggested), lambda t: start[0](t)
        )
        for each in (site, other)
    )

    def seconds(back_end: BackEnd, source: Site, number: int) -> float:
        star = source.next_star(number)
        snapshot, began = source.snapshot(star), time.perf_counter()
        threads.owner.submit(back_end.add, star, snapshot).result()
        return time.perf_counter() - began

    before = mebibytes("VmRSS")
    total = sum(seconds(large, site, number) for number in range(count - 60))
    for number in range(67):
        seconds(small, other, number)
    # In turn, so that a busy machine slows both alike.
    pairs = [
        (seconds(small, other, 67 + n), seconds(large, site, count - 60 + n)) for n in range(60)
    ]
    early, late = 1e3 * np.mean(pairs, axis=0)
    keyframes = large.mapper.atlas.keyframes.values()
    held = np.mean([k.observations.nbytes + k.inverse_depths.nbytes for k in keyframes]) / 1024
    print(
        f"A keyframe takes {early:.1f} ms around the 100th and {late:.1f} ms at {len(keyframes)}; "
        f"{1e3 * total / count:.1f} ms on average, global adjustments included.\n"
        f"Its landmarks take {held:.0f} KiB; the process has grown by "
        f"{1024 * (mebibytes('VmRSS') - before) / count:.0f} KiB a keyframe.",
        flush=True,
    )

    def save(path: Path) -> Task[None]:
        yield partial(write_map, path, (yield from large.settled()))

    def load(path: Path) -> Task[None]:
        saved = yield partial(read_map, path)
        yield partial(saved.update, 0, stamp_ns=0)  # or it would be known already
        yield from large.load(saved)

    def meanwhile(task: Task[None]) -> Iterator[float]:
        running = threads.start(task)
        while not running.done():
            yield seconds(large, site, next(numbers))
            time.sleep(_PERIOD)
        running.result()

    start[0], numbers = threads.start, iter(range(count, count + _SPARE))
    with TemporaryDirectory() as scratch:
        for name, task in ("A global adjustment and a save", save), ("A load", load):
            began = time.perf_counter()
            waits = 1e3 * np.array(list(meanwhile(task(Path(scratch, "map")))))
            print(
                f"{name}: {time.perf_counter() - began:.0f} s, in which {len(waits)} poses came, "
                f"after {np.median(waits):.0f} ms at the median and {waits.max():.0f} ms at most",
                flush=True,
            )
    threads.stop()


if __name__ == "__main__":
    main()
