"""What release 0.3.0 wrote, from the start of tum_fr1_xyz."""

import json
import shutil
import sqlite3

import numpy as np
import pycolmap
import pytest
from rosbags.rosbag2 import Writer
from support import released, sequence

from mvloma_ros.core.settings import MapSettings, OdometrySettings
from mvloma_ros.io.maps.map_file import read_map
from mvloma_ros.io.messages.edge_bag import read_edge_bag, typestore
from mvloma_ros.io.messages.edges import STAR_EDGES, star_of
from mvloma_ros.io.recordings.bag import Bag
from mvloma_ros.io.recordings.bag_storage import Storage
from mvloma_ros.io.recordings.pose_table import read_pose_table
from mvloma_ros.io.recordings.trajectory import read_trajectory
from mvloma_ros.system import BackEnd
from mvloma_ros.tracking.fix import State
from mvloma_ros.tracking.tracker import Tracker


@pytest.fixture(scope="module")
def stored():
    return released("0.3.0")


def test_its_map_exports_the_trajectory_that_it_wrote(mvloma, stored, tmp_path):
    mvloma("export", stored / "site.map", "--output", tmp_path)
    ours, theirs = (read_pose_table(folder / "trajectory.txt") for folder in (tmp_path, stored))
    for (_, a), (_, b) in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(a.difference(b), 0, atol=1e-6)
    model = pycolmap.Reconstruction(tmp_path / "sparse")
    model.update_point_3d_errors()
    assert (model.num_reg_images(), model.num_points3D() > 100 * len(ours)) == (len(ours), True)
    assert model.compute_mean_reprojection_error() < 2


def test_its_map_relocalises_a_new_run_and_is_saved_with_it(mvloma, stored, tmp_path):
    source, saved = tmp_path / "xyz", tmp_path / "site.map"
    shutil.copytree(sequence("tum_fr1_xyz"), source)
    lines = (source / "rgb.txt").read_text().splitlines(keepends=True)
    (source / "rgb.txt").chmod(0o644)
    (source / "rgb.txt").write_text("".join(lines[:18]))
    flags = "--load-map", stored / "site.map", "--save-map", saved, "--depth"
    assert "in the loaded map" in mvloma("replay", source, "--output", tmp_path, *flags)
    assert json.loads((tmp_path / "summary.json").read_text())["trajectory"]["relocalised"]
    new, old = read_trajectory(tmp_path / "frames.txt"), read_map(stored / "site.map")
    gaps = [
        np.linalg.norm(ours.translation - keyframe.world_from_camera.translation)
        for keyframe in old.keyframes.values()
        if (ours := new.world_from_camera(keyframe.stamp_ns))
    ]
    assert (len(gaps) > 3, max(gaps) < 0.03) == (True, True)
    assert read_map(saved).stamps().items() > old.stamps().items()


@pytest.mark.parametrize("definitions", [True, False])
def test_its_edges_are_scored_and_migrate_for_the_tracker(mvloma, stored, tmp_path, definitions):
    bag, xyz = stored / "edges_bag", sequence("tum_fr1_xyz")
    if not definitions:  # as Humble records
        with Writer(tmp_path / "bare", version=8) as writer:
            topic = writer.add_connection("/mvloma/edges", STAR_EDGES, typestore=typestore(1))
            for _, stamp_ns, data in Storage(bag, None).raw():
                writer.write(topic, stamp_ns, data)
        with sqlite3.connect((bag := tmp_path / "bare") / "bare.db3") as tables:
            tables.execute("DELETE FROM message_definitions")
    scores = {mvloma("evaluate", edges, xyz) for edges in (bag, stored / "edges.jsonl")}
    mvloma("migrate", bag, "--output", tmp_path / "new", "--camera", xyz / "camera.yaml")
    assert scores == {mvloma("evaluate", tmp_path / "new", xyz)}
    new, tracker, fixes = Bag(tmp_path / "new"), Tracker(OdometrySettings()), []
    assert read_edge_bag(new) == read_edge_bag(Bag(bag, typestore()))
    back_end = BackEnd(MapSettings(), None, lambda update: tracker.take_up(update.local_map))
    for _, message in new.messages("/mvloma/edges"):
        back_end.add(star := star_of(message), None)
        fixes.append((tracker.fix.state, tracker.fix.stamp_ns == star.center.stamp_ns))
    assert set(fixes) == {(State.TRACKING, True)}
