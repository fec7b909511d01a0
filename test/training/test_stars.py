import numpy as np
import torch
from scipy.spatial.transform import Rotation

from mvloma_ros.simulation.furniture import furnished
from mvloma_ros.simulation.renderer import Renderer
from mvloma_ros.simulation.scenes import sample_scene
from mvloma_ros.simulation.textures import make_tiles
from mvloma_ros.training.labels import label_star
from mvloma_ros.training.stars import StarPlans


def test_stars_mix_near_and_wide_neighbours_that_overlap_the_centre():
    cpu = torch.device("cpu")
    plan = StarPlans(seed=0, images=160, views=(5,), tiles=4, width=64)[0]
    batch = plan.render(Renderer(make_tiles(4, 0), cpu, False), 64, 48, cpu)
    torch.manual_seed(0)
    keypoints = torch.rand(32, 5, 200, 2) * torch.tensor([63, 47])
    overlap = label_star(batch, keypoints).to_neighbor.visible.float().mean(2).numpy()
    rotations = batch.world_from_camera[..., :3, :3]
    relative = (rotations[:, :1].mT @ rotations[:, 1:]).flatten(0, 1)
    degrees = np.degrees(Rotation.from_matrix(relative).magnitude()).reshape(32, 4)
    related = plan.related[:, 1:].numpy()
    near, wide = related & (degrees < 20), related & (degrees > 40)
    assert (near.any(1) & wide.any(1)).sum() >= 4
    assert np.median(overlap[near]) > np.median(overlap[wide]) > 0.2
    assert not overlap[~related].any()


def test_furnishing_leaves_the_room_and_the_given_scene_as_they_were():
    changed = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        scene, view, depth = sample_scene(rng, 4, 64)
        before = scene.centers.copy()
        result = furnished(rng, scene, view, depth, 64)
        assert np.array_equal(scene.centers, before)
        assert np.array_equal(result.centers[0], before[0])
        assert (result.half_sizes > 0).all()
        changed += not np.array_equal(result.centers, before)
    assert 5 < changed < 20
