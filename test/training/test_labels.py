from dataclasses import replace

import numpy as np
import pytest
import torch

from mvloma_ros.training.labels import label_star
from mvloma_ros.training.stars import StarBatch


@pytest.fixture
def wall():
    """A wall 2 m away and a neighbour 0.2 m to the right, so points move 10 px left.

    The neighbour sees a pillar at 1 m over columns 40..60. The centre has no depth below row 90.
    """
    inverse_depth = torch.full((1, 2, 100, 100), 0.5)
    inverse_depth[0, 1, :, 40:60] = 1
    inverse_depth[0, 0, 90:] = 0
    poses = torch.eye(4).repeat(1, 2, 1, 1)
    poses[0, 1, 0, 3] = 0.2
    intrinsics = torch.tensor([100, 100, 49.5, 49.5]).expand(1, 2, 4)
    # In turn: seen; behind the pillar; out of the image; without depth; seen, but 6 px from any.
    center = [[30, 20], [60, 40], [5, 60], [30, 96], [90, 70]]
    neighbor = [[21, 20], [50, 40], [0, 60], [20, 96], [80, 76]]
    keypoints = torch.tensor([[center, neighbor]]).float()
    return StarBatch(inverse_depth, inverse_depth, intrinsics, poses), keypoints


def test_positives_pass_the_visibility_filter(wall):
    labels = label_star(*wall)
    assert labels.to_neighbor.pixels[0, 0, 0].tolist() == pytest.approx([20, 20])
    assert labels.to_neighbor.visible.tolist() == [[[True, False, False, False, True]]]
    assert labels.positive.tolist() == [[[True, False, False, False, False]]]
    assert labels.unmatched.tolist() == [[[False, True, True, True, False]]]


def test_a_hole_in_measured_depth_claims_nothing(wall):
    batch, keypoints = wall
    labels = label_star(replace(batch, holes=True), keypoints)
    assert labels.unmatched.tolist() == [[[False, True, True, False, False]]]


def test_padding_gets_no_label(wall):
    valid = torch.tensor([[[True] * 5, [False, False, True, True, True]]])
    labels = label_star(*wall, valid=valid)
    assert not labels.positive.any()
    assert labels.unmatched.tolist() == [[[False, False, True, True, False]]]


def test_without_the_filter_an_occluded_point_is_a_positive(wall):
    assert label_star(*wall, visibility_filter=False).positive[0, 0, 1]


def test_epipolar_lines_measure_pixels(wall):
    line = label_star(*wall).epipolar_lines[0, 0, 0]
    assert abs(line @ torch.tensor([77.0, 23, 1])) == pytest.approx(3, abs=1e-3)


def test_rendered_depth_carries_pixels_onto_the_same_surface(frames, poses):
    """Through the labels' own warp: brightness agrees, and less so half a pixel away."""
    views, camera = frames[3:5], frames[0].camera
    matrices = [np.r_[np.c_[p.rotation, p.translation], [[0, 0, 0, 1]]] for p in poses[3:5]]
    images = torch.tensor(np.array([[view.image for view in views]])).float()
    batch = StarBatch(
        images,
        torch.tensor(np.array([[1 / view.depth for view in views]])),
        torch.tensor([camera.fx, camera.fy, camera.cx, camera.cy]).float().expand(1, 2, 4),
        torch.tensor(np.array([matrices])).float(),
    )
    torch.manual_seed(0)
    keypoints = (torch.rand(1, 2, 3000, 2) * torch.tensor([639, 479])).round()
    labels = label_star(batch, keypoints)
    visible, pixels = labels.to_neighbor.visible[0, 0], labels.to_neighbor.pixels[0, 0]
    x, y = keypoints[0, 0].long().T

    def mismatch(shift):
        grid = (2 * (pixels + torch.tensor(shift)) + 1) / torch.tensor([640, 480]) - 1
        seen = torch.nn.functional.grid_sample(images[:, 1:], grid[None, None], align_corners=False)
        return (seen.flatten() - images[0, 0, y, x])[visible].abs().mean()

    assert visible.float().mean() > 0.6
    assert all(mismatch((0, 0)) < mismatch(s) for s in [(0.5, 0), (-0.5, 0), (0, 0.5), (0, -0.5)])
    on_line = (labels.epipolar_lines[0, 0, :, :2] * pixels).sum(-1) + labels.epipolar_lines[
        0, 0, :, 2
    ]
    assert on_line[visible].abs().max() < 0.01
