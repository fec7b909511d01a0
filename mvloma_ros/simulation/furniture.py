"""What people build, and scattered solids lack: objects of many parts, and rows of equal things."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from mvloma_ros.simulation.scenes import (
    BOXES,
    BURIED,
    FACES,
    MATERIAL_FIELDS,
    SOLIDS,
    Scene,
    Viewpoint,
    log_uniform,
)

_DENSITY, _CONTRAST, _OVERLAY, _BRIGHTNESS = map(
    MATERIAL_FIELDS.index, ("texels_per_metre", "contrast", "overlay_contrast", "brightness")
)
# Blocks, shelves, panels and posts, as shares of the whole object's half size.
_PARTS = np.array(
    [[0.45, 0.45, 0.45], [0.9, 0.05, 0.7], [0.7, 0.7, 0.04], [0.04, 0.7, 0.7], [0.07, 0.9, 0.07]]
)


def furnished(rng: Generator, scene: Scene, view: Viewpoint, depth: float, width: int) -> Scene:
    """`scene`, with some of its boxes rebuilt. The arguments are those of `sample_scene`."""
    scene = replace(scene, **{name: array.copy() for name, array in vars(scene).items()})
    # A texture's negative is as good as a new one.
    scene.materials[:, _CONTRAST] *= rng.choice([1, -1], SOLIDS * FACES, p=[0.75, 0.25])
    if rng.random() < 0.35:
        _add_subject(rng, scene, view, depth, width)
    for _ in range(rng.choice([0, 1, 3], p=[0.55, 0.25, 0.2])):
        _add_row(rng, scene)
    return scene


def _add_subject(rng: Generator, scene: Scene, view: Viewpoint, depth: float, width: int) -> None:
    """One object in the middle of the view, often of one material, at times alone in the room."""
    count, size = int(rng.integers(3, 25)), depth * rng.uniform(0.12, 0.3) / view.focal
    parts, materials = slice(1, 1 + count), scene.materials.reshape(SOLIDS, FACES, -1)
    middle = scene.clamp_inside(view.position + 0.85 * depth * view.world_from_camera[:, 2])
    turn = Rotation.from_euler("Y", rng.uniform(0, 2 * np.pi)).as_matrix()
    shapes = _PARTS[rng.integers(len(_PARTS), size=count)] * log_uniform(rng, 0.4, 1.2, (count, 3))
    scene.half_sizes[parts], scene.world_from_solid[parts] = size * shapes, turn
    scene.centers[parts] = (
        middle + size * ((1.1 - shapes) * rng.uniform(-1, 1, (count, 3))) @ turn.T
    )
    sharpness = log_uniform(rng, 0.6, 2.2, (count, FACES))
    materials[parts, :, _DENSITY] = view.focal * width / depth * sharpness
    if rng.random() < 0.6:
        materials[parts] = materials[1, 0]
        materials[parts, :, _BRIGHTNESS] *= log_uniform(rng, 0.65, 1.4, FACES)
        materials[parts, :, _CONTRAST : _OVERLAY + 1] *= log_uniform(rng, 0.1, 1)
    if rng.random() < 0.3:
        scene.centers[1 + count :, 1] = BURIED
        materials[0, :, _CONTRAST : _OVERLAY + 1] *= log_uniform(rng, 0.03, 0.5)


def _add_row(rng: Generator, scene: Scene) -> None:
    """Copies of one box at even steps, as windows, pillars and drawers are."""
    model, *copies = rng.choice(np.arange(1, BOXES), rng.integers(3, 8), replace=False)
    axis = rng.choice(3, p=[0.45, 0.1, 0.45])
    reach = max(scene.half_sizes[model, axis], 0.2 * scene.half_sizes[model].max())
    step = scene.world_from_solid[model, :, axis] * reach * rng.uniform(2.1, 5)
    places = np.delete(np.arange(len(copies) + 1) - len(copies) // 2, len(copies) // 2)
    scene.centers[copies] = scene.centers[model] + places[:, None] * step
    materials = scene.materials.reshape(SOLIDS, FACES, -1)
    for array in scene.half_sizes, scene.world_from_solid, materials:
        array[copies] = array[model]
