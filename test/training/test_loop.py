import pytest
import torch
from support import read_lines

from mvloma_ros import StarMatcher
from mvloma_ros.models.checkpoint import load_network

TINY = [
    *("train", "--no-compile", "--device", "cpu", "--tiles", 8, "--width", 96, "--height", 64),
    *("--keypoints", 32, "--images", 4, "--views", 2, 4, "--architecture.backbone", "none"),
    *("--architecture.channels", 8, "--architecture.width", 32, "--architecture.layers", 2),
]


def test_training_lowers_the_loss_and_its_model_loads(mvloma, tmp_path, frames):
    mvloma(*TINY, "--steps", 150, "--learning-rate", 0.005, "--output", tmp_path)
    first, *_, last = read_lines(tmp_path / "log.jsonl")
    assert last["glue"] < first["glue"] - 0.5
    image = frames[0].image[200:328, 200:328]
    (matches,) = StarMatcher(tmp_path, min_confidence=0).match(image, [image])
    assert (matches.center_indices == matches.neighbor_indices).mean() > 0.9


def test_a_resumed_run_equals_an_unbroken_one(mvloma, tmp_path):
    mvloma(*TINY, "--steps", 4, "--output", tmp_path / "whole")
    assert "Step 1 of 4" in mvloma(
        *TINY, "--steps", 4, "--minutes", 1e-9, "--output", tmp_path / "cut"
    )
    assert "Step 4 of 4" in mvloma(*TINY, "--steps", 4, "--output", tmp_path / "cut")
    whole, cut = (load_network(tmp_path / name).state_dict() for name in ("whole", "cut"))
    torch.testing.assert_close(cut, whole, rtol=0, atol=0)


def test_a_run_does_not_resume_with_other_settings(mvloma, refusal, tmp_path):
    mvloma(*TINY, "--steps", 1, "--output", tmp_path)
    before = (tmp_path / "checkpoint.pt").read_bytes()
    assert "seed=0, not 1" in refusal(*TINY, "--steps", 1, "--seed", 1, "--output", tmp_path)
    assert (tmp_path / "checkpoint.pt").read_bytes() == before


def test_a_format_1_run_resumes_with_its_own_architecture(mvloma, tmp_path):
    flags = *TINY, "--steps", 2, "--output", tmp_path
    mvloma(*flags, "--no-architecture.consensus", "--minutes", 1e-9)
    state = torch.load(tmp_path / "checkpoint.pt")
    del state["settings"]["architecture"]["consensus"]
    torch.save(state | {"version": 1}, tmp_path / "checkpoint.pt")
    assert "Step 2 of 2" in mvloma(*flags, "--no-architecture.consensus")


def test_a_foreign_folder_is_left_alone(refusal, tmp_path):
    (tmp_path / "model.safetensors").write_text("mine")
    assert "neither empty nor a training run" in refusal(*TINY, "--output", tmp_path)
    assert (tmp_path / "model.safetensors").read_text() == "mine"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(("--textures", "nowhere"), "no JPEG or PNG"), (("--width", 100), "multiple of 16")],
)
def test_bad_settings_are_named(refusal, tmp_path, flags, cause):
    assert cause in refusal(*TINY, *flags, "--output", tmp_path / "run")
    assert not (tmp_path / "run").exists()
