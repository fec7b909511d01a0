"""Training data from posed folders, COLMAP workspaces and verified tracks."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pycolmap
import pytest
import torch
from support import SMALL, TINY, camera_topics, read_lines, write_bag, write_folder

from mvloma_ros.core.errors import InputError
from mvloma_ros.core.settings import TrainingSettings
from mvloma_ros.frontend.pipeline import FrontEnd
from mvloma_ros.training.labels import label_star
from mvloma_ros.training.mixture import Mixture
from mvloma_ros.training.overlap import PosedStars
from mvloma_ros.training.real_views import stacked
from mvloma_ros.training.stars import StarBatch
from mvloma_ros.training.tracks import TrackStars


def warp_of(star):
    """Where the centre's pixels of known depth land: the share that is visible on each edge, and
    how far brightness differs there at a shift."""
    batch = stacked([star])
    known = (batch.inverse_depth[0, 0] > 0).nonzero().flip(1)
    known = known[:: len(known) // 1000 + 1]
    warp = label_star(batch, known.float().expand(1, len(star), -1, -1)).to_neighbor
    size, own = (
        torch.tensor(star[0].image.shape[1::-1]),
        batch.images[0, 0, 0, known[:, 1], known[:, 0]],
    )

    def mismatch(*shift):
        grid = (2 * (warp.pixels[0] + torch.tensor(shift)) + 1) / size - 1
        seen = torch.nn.functional.grid_sample(
            batch.images[0, 1:], grid[:, None], align_corners=False
        )
        return (seen[:, 0, 0] - own)[warp.visible[0]].abs().mean()

    return warp.visible[0].float().mean(1), mismatch


def assert_aligned(stars, step):
    mismatches = [warp_of(star)[1] for star in stars]
    shifts = (0, 0), (step, 0), (-step, 0), (0, step), (0, -step)
    assert np.argmin([sum(mismatch(*shift) for mismatch in mismatches) for shift in shifts]) == 0


@pytest.fixture(scope="module")
def workspace(tmp_path_factory, frames, poses):
    """As COLMAP's dense reconstruction leaves it, far from the origin."""
    path, camera = tmp_path_factory.mktemp("data") / "scene", frames[0].camera
    for name in ("images", "sparse", "stereo/depth_maps"):
        (path / name).mkdir(parents=True)
    model = pycolmap.Reconstruction()
    numbers = [camera.fx, camera.fy, camera.cx + 0.5, camera.cy + 0.5]
    model.add_camera_with_trivial_rig(
        pycolmap.Camera(model="PINHOLE", width=640, height=480, params=numbers, camera_id=1)
    )
    for number, (frame, pose) in enumerate(zip(frames, poses, strict=True), start=1):
        name, inverse = f"{number}.png", replace(pose, translation=pose.translation + 5e6).inverse()
        rigid = pycolmap.Rigid3d(np.c_[inverse.rotation, inverse.translation])
        model.add_image_with_trivial_frame(
            pycolmap.Image(name=name, camera_id=1, image_id=number), rigid
        )
        cv2.imwrite(str(path / "images" / name), frame.image)
        depth = pycolmap.DepthMap.from_array(frame.depth, 0, 1000)
        depth.write(path / f"stereo/depth_maps/{name}.geometric.bin")
    model.write(path / "sparse")
    return path.parent


@pytest.mark.parametrize("source", ["folder", "workspace"])
def test_stars_have_the_overlap_asked_for_and_true_geometry(request, source):
    posed = PosedStars(request.getfixturevalue(source), (320, 208), (0.5, 0.85), colour=False)
    stars = [posed.draw(np.random.default_rng(seed), 3) for seed in range(4)]
    shares = torch.cat([warp_of(star)[0] for star in stars])
    assert 0.43 < shares.min() < shares.max() < 0.92
    assert_aligned(stars, 0.4)


def test_lens_distortion_is_removed(frames, poses, tmp_path):
    lens = replace(frames[0].camera, distortion=(0.3, 0, 0.01, 0))
    rays = lens.unproject(np.mgrid[:480, :640][::-1].reshape(2, -1).T)
    sources = frames[0].camera.project(rays).reshape(480, 640, 2).astype(np.float32)
    bent = [
        replace(
            frame,
            camera=lens,
            image=cv2.remap(frame.image, sources, None, cv2.INTER_LINEAR),
            depth=cv2.remap(frame.depth, sources, None, cv2.INTER_NEAREST),
        )
        for frame in frames[:4]
    ]
    write_folder(tmp_path, bent, poses[:4])
    star = PosedStars(tmp_path, (320, 240), (0.1, 1), colour=True).draw(np.random.default_rng(0), 4)
    assert star[0].image.shape == (240, 320, 3)
    assert_aligned([star], 0.5)


def test_an_impossible_star_is_named(folder):
    with pytest.raises(InputError, match="found no star of 11 views"):
        PosedStars(folder, (64, 64), (0.99, 1), False).draw(np.random.default_rng(0), 11)


def test_the_mixture_follows_its_weights_and_schedule(folder):
    data = ["rendered", {"path": str(folder), "weight": 0.25}]
    settings = TrainingSettings(
        data=data, steps=100, images=2, views=[2], later_views=[3], width=64, height=64
    )
    drawn = list(map(Mixture(settings, False, None).__getitem__, range(100)))
    real = [isinstance(batch, StarBatch) for batch in drawn]
    assert 10 < sum(real) < 30
    sizes = [(b.images if r else b.related).shape[1] for b, r in zip(drawn, real, strict=True)]
    assert sizes == [2] * 50 + [3] * 50


def test_training_on_posed_data_lowers_the_loss(mvloma, workspace, tmp_path):
    mvloma(*TINY, "--data", workspace, "--steps", 45, "--learning-rate", 0.02, "--output", tmp_path)
    first, *_, last = read_lines(tmp_path / "log.jsonl")
    assert last["glue"] < first["glue"] - 0.5


def test_tracks_label_the_same_surface_points(solver, frames):
    stars = (star for star in FrontEnd(solver).stars(frames) if star.edges)
    tracks = TrackStars(stars, (320, 240), 1024, colour=False)
    assert_aligned([tracks.draw(np.random.default_rng(seed), 3) for seed in range(4)], 0.7)


def test_adapting_to_a_bag_reports_before_and_after(mvloma, frames, tmp_path):
    """To and fro, and then at rest for the last third."""
    tour = [*frames, *frames[-2::-1], *frames[:1] * 10]
    tour = [replace(frame, stamp_ns=n * 10**8, depth=None) for n, frame in enumerate(tour)]
    bag = write_bag(tmp_path / "bag", camera_topics(tour))
    flags = "--init", "mvloma-xs", "--from-recording", bag, "--steps", 4
    printed = mvloma(*SMALL, *flags, "--output", tmp_path / "run")
    report = json.loads((tmp_path / "run/adaptation.json").read_text())
    before, after = report["before"], report["after"]
    assert 0 < before["edges"] == after["edges"] <= 6
    assert after != before
    assert after["inliers"] > 0.5 * before["inliers"]
    assert f"before: {before['ok']} of {before['edges']} edges ok" in printed


def test_a_camera_at_rest_teaches_nothing(refusal, frames, tmp_path):
    still = [replace(frames[0], stamp_ns=10**9 + n, depth=None) for n in range(10)]
    flags = (
        "--init",
        "mvloma-xs",
        "--from-recording",
        write_bag(tmp_path / "bag", camera_topics(still)),
    )
    assert "the recording has 1; the camera must move" in refusal(
        *SMALL, *flags, "--output", tmp_path / "run"
    )
    assert not (tmp_path / "run").exists()
