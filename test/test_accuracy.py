"""Figures of docs/accuracy.md, through `mvloma match` and `mvloma replay`."""

import json
from zlib import crc32

import numpy as np
import pytest
from support import sequence

from mvloma_ros import StarMatcher
from mvloma_ros.evaluation.metrics import score
from mvloma_ros.io.messages.edge_lines import read_edges
from mvloma_ros.io.recordings.trajectory import read_trajectory

SEQUENCES = (
    *("euroc_mh01", "hololens_000", "kitti_04"),
    *("strecha_castle_p19", "strecha_fountain_p11", "tum_fr1_desk"),
)


def remember(monkeypatch, name, key):
    """The network's work is the same with and without refinement, so it is done once."""
    method, known = getattr(StarMatcher, name), {}

    def remembering(matcher, *given):
        if key(*given) not in known:
            known[key(*given)] = method(matcher, *given)
        return known[key(*given)]

    monkeypatch.setattr(StarMatcher, name, remembering)


def test_the_star_benchmark_by_default_and_edge_by_edge(mvloma, monkeypatch, tmp_path):
    refined, plain = [], []
    for folder in map(sequence, SEQUENCES):
        remember(monkeypatch, "extract", lambda image, *_: crc32(image))
        remember(monkeypatch, "match", lambda center, others: tuple(map(id, [center, *others])))
        for scores, flags in (refined, []), (plain, ["--no-refine"]):
            words = folder, "--stars", folder / "stars.txt", "--output", tmp_path / "edges"
            mvloma("match", *words, "--overwrite", *flags)
            scores.append(score(read_edges(tmp_path / "edges"), read_trajectory(folder)))
        monkeypatch.undo()
    assert sum(len(each.errors) for each in refined) == 364
    assert np.mean([each.auc(5) for each in refined]) >= 78
    assert np.mean([each.auc(5) for each in plain]) >= 66
    assert sum(each.ok for each in refined) >= 290
    assert sum(each.ok_but_wrong for each in refined) <= 1


@pytest.mark.parametrize(
    ("name", "flags", "most"),
    [
        ("kitti_00_turns/sequences/00", [], 0.5),
        ("kitti_04", [], 0.3),
        ("tum_fr3_cabinet", ["--depth"], 0.05),
    ],
)
def test_the_trajectory_by_default(mvloma, tmp_path, name, flags, most):
    """The first needs its lens refined, the second long tracks; the third has many wrong edges."""
    folder, _, inside = name.partition("/")
    mvloma("replay", sequence(folder) / inside, "--output", tmp_path, *flags)
    path = json.loads((tmp_path / "summary.json").read_text())["trajectory"]
    assert (path["parts"], path["lens"]["calibration_is_wrong"]) == (1, False)
    assert path["ate"] <= most
