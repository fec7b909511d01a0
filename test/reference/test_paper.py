"""The paper's recipe end to end, shrunk for a CPU, from random LoMa-L and DA3-Small weights."""

from pathlib import Path

import torch
from safetensors.torch import save_file
from support import read_lines, sequence

ROOT = Path(__file__).parents[2]


def test_it_learns_saves_and_runs_in_the_node(mvloma, offline, random_loma, tmp_path):
    from depth_anything_3.model.dinov2.dinov2 import DinoV2

    torch.manual_seed(0)
    torch.save(random_loma("LoMaL").state_dict(), tmp_path / "loma_L.pth")
    backbone = tmp_path / "depth-anything/DA3-SMALL/model.safetensors"
    backbone.parent.mkdir(parents=True)
    save_file(DinoV2("vits", [11], 4, 4, 4).state_dict(prefix="model.backbone."), backbone)
    data, run = sequence("tum_fr1_xyz"), tmp_path / "run"
    mvloma(
        *("train", "--config", ROOT / "config/train_paper.yaml", "--weights-folder", tmp_path),
        *("--architecture.backbone", "da3-small", "--architecture.image-size", 84),
        *(
            "--width",
            128,
            "--height",
            96,
            "--keypoints",
            96,
            "--steps",
            48,
            "--later-views",
            2,
            3,
            4,
        ),
        *("--data", data, "--output", run),
    )
    losses = [line["glue"] for line in read_lines(run / "log.jsonl")]
    print("Dual-softmax loss:", losses)
    assert losses == sorted(losses, reverse=True)
    assert losses[-1] < 0.8 * losses[0]

    parameters = (
        f"model:={run}",
        f"weights_folder:={tmp_path}",
        "max_size:=128",
        "max_keypoints:=96",
    )
    script, heard = ROOT / "test/ros/play_folder.py", tmp_path / "edges.jsonl"
    result = offline(script, data, "30:42", 1, "reliable", heard, *parameters, "window:=3")
    assert result.returncode == 0, result.stderr
    edges = read_lines(heard)
    print([(edge["status"], edge["num_matches"]) for edge in edges])
    assert len(edges) > 5
    assert min(edge["num_matches"] for edge in edges) > 0
