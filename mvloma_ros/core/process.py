"""Sharing a computer with the robot's other processes."""

import ctypes
import math
import os
import platform
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

# By default the threads of OpenMP and OpenBLAS spin while they wait. Two such processes on the same
# cores then keep each other's working threads off them, and run up to fifty times slower.
# 500 turns of GNU OpenMP's loop take some 15 microseconds: about what waking a thread costs, and
# enough to bridge the gap between two of torch's operations.
_OPENMP = {"OMP_WAIT_POLICY": "PASSIVE", "GOMP_SPINCOUNT": "500"}
_NICENESS = 5
"""It leaves a quarter of a core that an ordinary process wants too."""


def tune_process() -> None:
    """Set threads, caches and the allocator for the whole process, as our own programs do.

    The libraries read some of this as they load, so call it before importing NumPy or torch.
    """
    if not _OPENMP.keys() & os.environ.keys():
        os.environ.update(_OPENMP)
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # the least: 2**4 cycles
    # oneDNN and torch each keep the kernels of the last 1024 tensor shapes: up to a gigabyte.
    for name in "ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY":
        os.environ.setdefault(name, "256")
    # glibc returns freed tensors' pages to the system, and every keyframe faults them in again.
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for option, mebibytes in (trim_threshold, 256), (top_pad, 64), (mmap_threshold, 32):
            ctypes.CDLL(None).mallopt(option, mebibytes * 2**20)


def release_memory() -> None:
    """Give freed pages back. glibc keeps each thread's, so a process would creep up to the sum of
    all its threads' peaks."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@cache
def give_way() -> None:
    """Lower this process's priority, once, so that the tracker gets a core as its image arrives."""
    niceness = os.nice(0) + _NICENESS
    for thread in Path("/proc/self/task").glob("*"):  # on Linux, each has its own
        with suppress(ProcessLookupError):
            os.setpriority(os.PRIO_PROCESS, int(thread.name), niceness)


def usable_cores(root: Path = Path("/")) -> int:
    """Those of the CPU affinity, or fewer under a cgroup's quota, as `docker run --cpus` sets.

    A part of a core is not counted: a thread too many is throttled, and the rest wait for it.
    """
    affinity = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, math.floor(min([affinity or 1, *_quotas(root)])))


def _quotas(root: Path) -> Iterator[float]:
    """In cores, of this process's cgroup and of each above it, in versions 1 and 2."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        path = PurePosixPath(group.lstrip("/"))
        for folder in (root / "sys/fs/cgroup" / controllers / p for p in (path, *path.parents)):
            with suppress(OSError, ValueError):  # no such file, or a quota of "max"
                quota, period = map(int, " ".join((folder / n).read_text() for n in names).split())
                if quota > 0:
                    yield quota / period
