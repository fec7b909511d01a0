import pytest
import torch

from mvloma_ros.core.errors import InputError
from mvloma_ros.networks.runtime import choose_runtime


@pytest.fixture
def old_gpu(monkeypatch):
    """torch lists it, and then finds no kernel for it."""

    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nCUDA kernel errors might")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", no_kernel)


def test_auto_passes_over_a_gpu_that_torch_cannot_use(old_gpu, caplog):
    assert choose_runtime().device.type == "cpu"
    assert "cannot use the GPU (CUDA error: no kernel image is available)" in caplog.text


def test_asking_for_that_gpu_is_an_error(old_gpu):
    with pytest.raises(InputError, match=r"no kernel image.*set device to cpu"):
        choose_runtime("cuda:0")


def test_the_precision_needs_none_of_torchs_private_functions(monkeypatch):
    expected = choose_runtime("cpu")
    monkeypatch.delattr(torch.cpu, "_is_avx512_bf16_supported", raising=False)
    assert choose_runtime("cpu") == expected
