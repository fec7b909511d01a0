import shutil

import pytest
import torch
from safetensors.torch import load_file
from support import FORMAT_1, HAS_MUON, SMALL, TINY, load_network, read_lines
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mvloma_ros import StarMatcher
from mvloma_ros.training.mixture import Mixture
from mvloma_ros.training.stars import StarBatch


def gap(a, b):
    pairs = zip(a.parameters(), b.parameters(), strict=True)
    return sum((ours - theirs).square().sum().item() for ours, theirs in pairs) ** 0.5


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


@pytest.mark.skipif(not HAS_MUON, reason="that run's optimiser needs torch 2.9")
def test_a_format_1_run_resumes_to_what_its_own_release_reached(mvloma, tmp_path, monkeypatch):
    """Version 0.1.0 stopped this run after one step; finished.safetensors is its unbroken twin.

    It gets the second batch of that run and the random state after it, since rendering rounds
    differently with other libraries.
    """

    def batches(mixture, numbers, device):
        assert list(numbers) == [1]
        stored = load_file(FORMAT_1 / "second_batch.safetensors")
        torch.set_rng_state(stored.pop("random_state"))
        yield StarBatch(**stored)

    monkeypatch.setattr(Mixture, "batches", batches)
    shutil.copy(FORMAT_1 / "checkpoint.pt", tmp_path)
    flags = *SMALL, "--precision", "fp32", "--learning-rate", 0.1, "--steps", 2
    assert "Step 2 of 2" in mvloma(*flags, "--output", tmp_path)
    start, expected = load_network(FORMAT_1), load_network(FORMAT_1 / "finished.safetensors")
    assert gap(load_network(tmp_path), expected) < 0.1 * gap(start, expected)


def test_two_processes_equal_one(offline, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # sums round by the number of threads
    flags = [*TINY, "--batches", 2, "--steps", 3, "--learning-rate", 0.05]
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node", 2, "--master-addr", "127.0.0.1"]
    for name, launcher in ("one", []), ("two", torchrun):
        result = offline(*launcher, "-m", "mvloma_ros", *flags, "--output", tmp_path / name)
        assert result.returncode == 0, result.stderr
    one, two = (torch.load(tmp_path / name / "checkpoint.pt")["network"] for name in ("one", "two"))
    floats = [name for name in one if one[name].is_floating_point()]
    torch.testing.assert_close([two[n] for n in floats], [one[n] for n in floats], rtol=0, atol=0)


def test_processes_must_share_the_batches_evenly(refusal, tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert "--batches a multiple of 2" in refusal(*TINY, "--output", tmp_path)


def test_tensorboard_gets_the_logged_figures(mvloma, tmp_path):
    mvloma(*TINY, "--steps", 3, "--output", tmp_path)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("glue")
    logged = [line["glue"] for line in read_lines(tmp_path / "log.jsonl")]
    assert [event.value for event in events] == pytest.approx(logged)


def test_each_part_learns_at_its_own_rate(mvloma, tmp_path):
    """AdamW's first step moves a weight by the rate, which warm-up divides by 100."""
    rates = "--optimizer", "adamw", "--learning-rate", 0.8, "--head-learning-rate", 0.2
    mvloma(*SMALL, *rates, "--init", FORMAT_1, "--steps", 1, "--output", tmp_path)
    before, after = (load_network(path).state_dict() for path in (FORMAT_1, tmp_path))
    for name, rate in ("extractor.head.0.weight", 0.002), ("assignment.project.weight", 0.008):
        assert (after[name] - before[name]).abs().median() == pytest.approx(rate, rel=0.1)


def test_a_foreign_folder_is_left_alone(refusal, tmp_path):
    (tmp_path / "model.safetensors").write_text("mine")
    assert "neither empty nor a training run" in refusal(*TINY, "--output", tmp_path)
    assert (tmp_path / "model.safetensors").read_text() == "mine"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--textures", "nowhere"), "no JPEG or PNG"),
        (("--width", 100), "multiple of 16"),
        (("--architecture.extractor", "loma"), "give --init a model that has it"),
        (("--architecture.matcher", "loma"), "training makes star models"),
        (("--architecture.backbone", "da3-small"), "use it with the loma extractor"),
        (("--architecture.backbone", "dino"), "no backbone 'dino'; use none, dinov2-small"),
        (("--data", "nowhere"), "nowhere holds no sequence folder"),
        (("--camera", "camera.yaml"), "go with --from-recording"),
    ],
)
def test_bad_settings_are_named(refusal, tmp_path, flags, cause):
    assert cause in refusal(*TINY, *flags, "--output", tmp_path / "run")
    assert not (tmp_path / "run").exists()
