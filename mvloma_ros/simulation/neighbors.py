"""Where the neighbours of a rendered star stand, and the light in which they see the scene."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from mvloma_ros.simulation.scenes import Scene, Viewpoint, log_uniform, look_at


def sample_neighbors(
    rng: Generator, scene: Scene, center: Viewpoint, depth: float, count: int
) -> list[tuple[Scene, Viewpoint]]:
    """Views along a path, as recent keyframes are, mixed with views from another visit."""
    roll = np.radians(rng.choice([3, 10, 25, 50], p=[0.4, 0.3, 0.22, 0.08]))
    revisits = int(rng.binomial(count, rng.choice([0, 0.4, 0.9], p=[0.35, 0.45, 0.2])))
    path = _along_a_path(rng, scene, center, depth, roll, count - revisits)
    shots = [(scene, view) for view in path]
    for _ in range(revisits):
        light = scene.light + rng.normal(size=3) * rng.choice([0, 0.7], p=[0.6, 0.4])
        relit = replace(scene, light=light / np.linalg.norm(light))
        shots.append((relit, _from_the_side(rng, scene, center, depth, roll)))
    return [shots[index] for index in rng.permutation(count)]


def _along_a_path(
    rng: Generator, scene: Scene, center: Viewpoint, depth: float, roll: float, count: int
) -> list[Viewpoint]:
    """Driving, walking past the centre's subject, or scattered around the centre."""
    forward = center.world_from_camera[:, 2]
    driving, scattered = rng.random() < 0.2, rng.random() < 0.4
    heading = forward * rng.choice([-1, 1]) * (1, 0, 1) if driving else rng.normal(size=3)
    reach = depth * log_uniform(rng, 0.15, 1.5)[0]
    glance = 0.05 if driving else rng.uniform(0.08, 0.4)
    zoom = 0.3 * (rng.random() < 0.15)
    neighbors = []
    for _ in range(count):
        step = (heading + rng.normal(size=3) * (3 if scattered else 0.1)) * (1, 0.5, 1)
        step *= reach * rng.uniform(0.03, 1) / np.linalg.norm(step)
        step -= forward * max(0, step @ forward - 0.55 * depth)
        position = scene.clamp_inside(center.position + step)
        target = center.position + depth * (forward + glance * rng.normal(size=3) / center.focal)
        turn = look_at(position, target + step * driving, roll * rng.normal())
        neighbors.append(Viewpoint(position, turn, center.focal * np.exp(zoom * rng.normal())))
    return neighbors


def _from_the_side(
    rng: Generator, scene: Scene, center: Viewpoint, depth: float, roll: float
) -> Viewpoint:
    """15 to 70 degrees round something that the centre sees, and nearer to it or further."""
    ray = np.r_[rng.normal(0, 0.12, 2) / center.focal, 1]
    subject = scene.clamp_inside(center.position + depth * center.world_from_camera @ ray)
    axis = center.world_from_camera[:, 0] * rng.normal(0, 0.35) + (0, int(rng.choice([-1, 1])), 0)
    orbit = Rotation.from_rotvec(axis / np.linalg.norm(axis) * np.radians(rng.uniform(15, 70)))
    away = orbit.apply(center.position - subject) * np.exp(rng.normal(0, 0.3))
    position = scene.clamp_inside(subject + away)
    target = subject + np.linalg.norm(away) * rng.normal(0, 0.13, 3) / center.focal
    return Viewpoint(position, look_at(position, target, roll * rng.normal()), center.focal)
