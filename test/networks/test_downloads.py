import hashlib
import logging
import os
from dataclasses import replace

import pytest
import torch

from mvloma_ros import StarMatcher
from mvloma_ros.core.errors import InputError
from mvloma_ros.models.downloads import WeightsFile
from mvloma_ros.models.tensors import read_tensors


@pytest.fixture
def remote(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
    torch.save({"weight": torch.arange(1000.0)}, tmp_path / "net.pth")
    digest = hashlib.sha256((tmp_path / "net.pth").read_bytes()).hexdigest()
    return WeightsFile(tmp_path.as_uri(), "net.pth", digest)


def cached(tmp_path):
    return [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_a_file_is_downloaded_once(remote, tmp_path):
    path = remote.find(None)
    (tmp_path / "net.pth").unlink()
    assert [remote.find(None)] == [path] == cached(tmp_path)
    assert read_tensors(path)["weight"][7] == 7


def test_a_wrong_checksum_leaves_nothing(remote, tmp_path):
    with pytest.raises(InputError, match="invalid hash"):
        replace(remote, pin="0" * 64).find(None)
    assert not cached(tmp_path)


def test_a_cut_transfer_without_a_checksum_leaves_nothing(remote, tmp_path):
    os.truncate(tmp_path / "net.pth", 2000)
    with pytest.raises(InputError, match="cannot download"):
        replace(remote, pin=None).find(None)
    assert not cached(tmp_path)


def test_a_restriction_is_named_before_the_download(remote, tmp_path, caplog):
    (tmp_path / "net.pth").unlink()
    with caplog.at_level(logging.WARNING), pytest.raises(InputError):
        replace(remote, restriction="CC BY-NC 4.0").find(None)
    assert "non-commercial use only (CC BY-NC 4.0)" in caplog.text


def test_pickled_code_does_not_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"weight": Payload()}, tmp_path / "loma_B128.pth")
    with pytest.raises(InputError, match="not a whole file of plain tensors"):
        StarMatcher(tmp_path / "loma_B128.pth")
    assert not (tmp_path / "ran").exists()


def test_download_prepares_a_robot_without_network(mvloma, offline, tmp_path):
    with pytest.raises(InputError, match="has no facebook/dinov2-small"):
        StarMatcher(weights_folder=tmp_path)
    mvloma("download", "mvloma-s", "mvloma-xs", "--output", tmp_path)
    code = f"import os; os.environ['HF_HOME'] = '{tmp_path}/empty'\n"
    code += f"from mvloma_ros import StarMatcher; StarMatcher(weights_folder='{tmp_path}')"
    result = offline("-c", code)
    assert result.returncode == 0, result.stderr
