"""Rendered images of a 200 degree lens, from pixels to poses."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from support import pose

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.estimate import Status
from mvloma_ros.core.frame import Frame
from mvloma_ros.core.settings import Settings
from mvloma_ros.frontend.solver import StarSolver
from mvloma_ros.simulation.flight import Flight, pose_of

SIDE = 512
LENS = Camera(SIDE, SIDE, 146, 146, 255.5, 255.5, "equidistant", (0.004, -0.002, 0, 0))
RAYS = LENS.rays(np.mgrid[:SIDE, :SIDE][::-1].reshape(2, -1).T)
# Five faces of a cube: ahead, right, left, up and down.
FACES = np.array(
    [
        pose(turn, [0, 0, 0]).rotation
        for turn in ([0, 0, 0], [0, 90, 0], [0, -90, 0], [90, 0, 0], [-90, 0, 0])
    ]
)


def off_axis(rays):
    return np.degrees(np.arccos(rays[:, 2]))


def render(flight, view):
    faces = [
        replace(view, world_from_camera=view.world_from_camera @ face, focal=0.48) for face in FACES
    ]
    nearest, image = (RAYS @ FACES[:, :, 2].T).argmax(1), np.zeros(SIDE**2, np.uint8)
    for index, frame in enumerate(flight.frames(faces)):
        here, sources = nearest == index, np.zeros((SIDE**2, 2), np.float32)
        sources[here] = frame.camera.project(RAYS[here] @ FACES[index])
        seen = cv2.remap(frame.image, sources.reshape(SIDE, SIDE, 2), None, cv2.INTER_LINEAR)
        image[here] = seen.ravel()[here]
    return image


@pytest.fixture(scope="module")
def shots():
    """Flat images and their `world_from_camera`."""
    flight = Flight(23, 288, 288)
    return [(render(flight, view), pose_of(view)) for view in flight.path(10)[3:7]]


@pytest.mark.parametrize("nearest_degrees", [0, 75])
def test_poses_from_the_whole_image_and_from_its_rim_alone(shots, nearest_degrees):
    solver = StarSolver(Settings(model="mvloma-xs"))
    lit = (off_axis(RAYS) >= nearest_degrees) & (off_axis(RAYS) <= 100)
    center, *neighbors = (
        solver.view(Frame(index, (image * lit).reshape(SIDE, SIDE), LENS), index)
        for index, (image, _) in enumerate(shots)
    )
    for edge in solver.solve(center, neighbors).edges:
        estimate, truth = edge.estimate, shots[edge.neighbor.id][1].inverse() @ shots[0][1]
        behind = off_axis(LENS.rays(edge.matches.center_pixels)) > 90
        assert estimate.status is Status.OK
        assert estimate.neighbor_from_center.angle_to(truth) < 2
        assert estimate.inliers[behind].sum() > max(40, 0.4 * behind.sum())
