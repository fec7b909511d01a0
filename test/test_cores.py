"""Sharing a computer. The benchmark `sharing` times it."""

import os
import subprocess
import sys

import pytest
import torch

from mvloma_ros import StarMatcher
from mvloma_ros.core.errors import InputError
from mvloma_ros.core.process import usable_cores

ENTRIES = {
    "command": "from mvloma_ros.cli.main import main; main(['settings']); import torch",
    "library": "import mvloma_ros; mvloma_ros.tune_process(); mvloma_ros.StarMatcher",
}


@pytest.mark.parametrize("entry", ENTRIES)
def test_openmp_is_loaded_with_threads_that_soon_sleep(entry):
    clean = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    result = subprocess.run(
        [sys.executable, "-c", ENTRIES[entry]],
        env=clean | {"OMP_DISPLAY_ENV": "VERBOSE"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert "GOMP_SPINCOUNT = '500'" in result.stderr
    assert "GOMP_SPINCOUNT = '300000'" not in result.stderr


def test_a_matcher_leaves_the_environment_alone():
    script = (
        "import os; before = dict(os.environ); from mvloma_ros import StarMatcher; "
        "StarMatcher('mvloma-xs'); print(*os.environ.keys() - before.keys())"
    )
    added = subprocess.check_output([sys.executable, "-c", script], env={}, text=True)
    assert not [name for name in added.split() if "OMP_" in name or "CACHE_CAPACITY" in name]


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 6),
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, 3),
        (
            "3:cpuset:/\n2:cpu,cpuacct:/docker/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": "400000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            4,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 6),
    ],
)
def test_affinity_and_cgroup_quotas_bound_the_cores(
    tmp_path, monkeypatch, membership, files, cores
):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(6)))
    named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (named | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert usable_cores(tmp_path) == cores


def test_the_threads_setting_and_its_default(monkeypatch):
    before = torch.get_num_threads()
    try:
        assert StarMatcher("mvloma-xs", threads=3).threads == torch.get_num_threads() == 3
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0})
        assert StarMatcher("mvloma-xs").threads == torch.get_num_threads() == 1
    finally:
        torch.set_num_threads(before)
    with pytest.raises(InputError, match="threads must be"):
        StarMatcher("mvloma-xs", threads=-1)
