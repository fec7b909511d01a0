import re

import numpy as np
import pytest
from support import camera_topics, read_lines, write_bag

from mvloma_ros.core.pose import Pose

STARS = "# centre neighbours\nimages/4.png images/6.png images/1.png\nimages/0.png images/4.png\n"


def auc_at_5(printed):
    return float(re.search(r"AUC@1/5/10: [\d.]+/([\d.]+)/", printed)[1])


def test_given_stars_from_a_folder_and_from_a_bag(mvloma, folder, frames, tmp_path):
    (tmp_path / "names.txt").write_text(STARS)
    (tmp_path / "times.txt").write_text("1.4 1.6 1.1\n1 1.4\n")
    bag = write_bag(tmp_path / "bag", camera_topics(frames))
    mvloma("match", folder, "--stars", tmp_path / "names.txt", "--output", tmp_path / "a.jsonl")
    mvloma("match", bag, "--stars", tmp_path / "times.txt", "--output", tmp_path / "b.jsonl")
    lines = read_lines(tmp_path / "a.jsonl")
    pairs = [(line["center"][7], line["neighbor"][7]) for line in lines]
    assert pairs == [("4", "6"), ("4", "1"), ("0", "4")]
    assert [line | {"center": None, "neighbor": None} for line in lines] == read_lines(
        tmp_path / "b.jsonl"
    )
    assert auc_at_5(mvloma("evaluate", tmp_path / "a.jsonl", folder)) > 85

    (tmp_path / "more.txt").write_text(
        STARS + "images/9.png images/8.png images/7.png images/6.png"
    )
    assert (
        40
        < auc_at_5(
            mvloma("evaluate", tmp_path / "a.jsonl", folder, "--stars", tmp_path / "more.txt")
        )
        <= 50
    )


def test_images_by_path(mvloma, folder, poses, tmp_path):
    images = [folder / f"images/{number}.png" for number in (5, 2)]
    mvloma(
        "match",
        *images,
        "--camera",
        folder / "camera.yaml",
        "--matches",
        "--output",
        tmp_path / "e",
    )
    (line,) = read_lines(tmp_path / "e")
    found = Pose.from_quat_xyzw(line["rotation_xyzw"], line["translation"])
    assert found.angle_to(poses[2].inverse() @ poses[5]) < 1
    assert np.shape(line["matches"]["neighbor_pixels"]) == (line["num_matches"], 2)


@pytest.mark.parametrize(
    ("stars", "cause"),
    [
        ("images/0.png images/77.png", "line 1: no frame 'images/77.png'"),
        ("\nimages/0.png", "line 2: a star is a centre and"),
        ("# nothing", "lists no stars"),
    ],
)
def test_a_bad_stars_file_is_named(refusal, folder, tmp_path, stars, cause):
    (tmp_path / "stars.txt").write_text(stars)
    assert cause in refusal(
        "match", folder, "--stars", tmp_path / "stars.txt", "--output", tmp_path / "e"
    )
    assert not (tmp_path / "e").exists()


def test_evaluate_names_what_is_wrong(refusal, folder, tmp_path):
    (tmp_path / "edges.jsonl").write_text('\n{"status": "ok"}')
    assert "line 2 is not an edge" in refusal("evaluate", tmp_path, folder)
    (tmp_path / "edges.jsonl").write_text("")
    assert "give --ground-truth" in refusal("evaluate", tmp_path)
