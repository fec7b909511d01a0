"""Random worlds: a room or a street full of boxes and ellipsoids. Axes: x right, y down."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

Array = NDArray[np.float64]
# Solid 0 is the room, seen from inside; then come boxes, and last ellipsoids.
BOXES = 40
SOLIDS = 48
FACES = 6
MATERIAL_FIELDS = (
    "tile",
    "overlay_tile",
    "texels_per_metre",
    "overlay_scale",
    "offset_u",
    "offset_v",
    "period",
    "contrast",
    "overlay_contrast",
    "brightness",
    "gloss",
)


@dataclass(frozen=True)
class Scene:
    """Each solid is the cube or ball -1..1, scaled, turned and moved. The floor is at y = 0."""

    centers: Array
    """[SOLIDS, 3]."""
    world_from_solid: Array
    """[SOLIDS, 3, 3] rotations."""
    half_sizes: Array
    """[SOLIDS, 3]."""
    materials: Array
    """[SOLIDS * FACES, len(MATERIAL_FIELDS)]."""
    light: Array
    """[3]: the direction towards the light."""

    def clamp_inside(self, point: Array) -> Array:
        reach = self.half_sizes[0] - 0.15
        return np.clip(point, self.centers[0] - reach, self.centers[0] + reach)


@dataclass(frozen=True)
class Viewpoint:
    position: Array
    world_from_camera: Array
    """[3, 3], with the camera's optical frame."""
    focal: float
    """In image widths."""


def log_uniform(rng: Generator, low: float, high: float, size: int | tuple[int, ...] = 1) -> Array:
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def sample_scene(rng: Generator, tiles: int, width: int) -> tuple[Scene, Viewpoint, float]:
    """A scene, the view it is arranged for, and that view's typical depth.

    Textures are scaled to be about as sharp as an image `width` pixels wide can show.
    """
    outdoors = rng.random() < 0.4
    reach = log_uniform(rng, 4, 90, (2, 3)) if outdoors else log_uniform(rng, 1.2, 7, (2, 3))
    eye = np.array([0, -log_uniform(rng, 0.5, 2.5)[0], 0])
    low, high = -reach[0], reach[1]
    low[1], high[1] = eye[1] - (rng.uniform(8, 40) if outdoors else rng.uniform(0.6, 3)), 0
    pitch = rng.normal(3, 8) if outdoors else rng.normal(-15, 18)
    angles = rng.uniform(0, 360), pitch, rng.normal(0, 6)
    turn = Rotation.from_euler("YXZ", angles, degrees=True).as_matrix()
    view = Viewpoint(eye, turn, log_uniform(rng, 0.45, 1.25)[0])

    # Solids sit along rays through and around the view, many of them against a wall or the floor.
    spread = rng.uniform(-0.8, 0.8, (SOLIDS, 2)) * (1, 0.7) / view.focal
    rays = np.c_[spread, np.ones(SOLIDS)] @ turn.T
    wall_depth = np.maximum((low - eye) / rays, (high - eye) / rays).min(1)
    depth = wall_depth * np.minimum(1, rng.uniform(rng.uniform(0.25, 0.9), 1.3, SOLIDS))
    half_sizes = (depth * log_uniform(rng, 0.02, 0.16, SOLIDS) / view.focal)[:, None]
    half_sizes = half_sizes * log_uniform(rng, 0.5, 1.5, (SOLIDS, 3))
    shapes = np.array([[1, 1, 1], [1, 1, 1], [1.4, 1.4, 0.06], [1.5, 0.1, 1.5], [0.1, 2.5, 0.1]])
    half_sizes *= shapes[rng.integers(len(shapes), size=SOLIDS)]
    centers = eye + rays * depth[:, None]
    centers[rng.random(SOLIDS) > rng.uniform(0.1, 1.4), 1] = 1e3  # buried, to vary the clutter
    tilt = rng.uniform(-np.pi, np.pi, (SOLIDS, 3))
    tilt *= rng.random((SOLIDS, 1)) < (0.6, 0.25, 0.25)
    centers[0], half_sizes[0], tilt[0] = (low + high) / 2, (high - low) / 2, 0

    typical_depth = float(np.median(depth))
    face_depth = np.repeat(depth, FACES)
    face_depth[:FACES] = np.median(wall_depth)
    materials = _sample_materials(rng, tiles, view.focal * width / face_depth, outdoors)
    light = rng.normal(size=3) - (0, 1, 0)
    rotations = Rotation.from_euler("YXZ", tilt).as_matrix()
    scene = Scene(centers, rotations, half_sizes, materials, light / np.linalg.norm(light))
    return scene, view, typical_depth


def _sample_materials(rng: Generator, tiles: int, pixels_per_metre: Array, outdoors: bool) -> Array:
    count = SOLIDS * FACES
    plain = rng.random(count) < rng.choice([0.05, 0.3, 0.8], p=[0.45, 0.35, 0.2])
    repeats = rng.random(count) < rng.choice([0.05, 0.6], p=[0.7, 0.3])
    fade = np.where(plain, log_uniform(rng, 0.02, 0.25, count), 1)
    fields = {
        "tile": rng.integers(tiles, size=count),
        "overlay_tile": rng.integers(tiles, size=count),
        "texels_per_metre": pixels_per_metre * log_uniform(rng, 0.6, 2.2, count),
        "overlay_scale": log_uniform(rng, 0.25, 2.5, count),
        "offset_u": rng.uniform(0, 1024, count),
        "offset_v": rng.uniform(0, 1024, count),
        "period": np.where(repeats, rng.uniform(50, 300, count), 1e6),
        "contrast": rng.uniform(0.6, 1.3, count) * fade,
        "overlay_contrast": log_uniform(rng, 0.03, 0.6, count) * fade,
        "brightness": np.where(plain, rng.uniform(0.1, 0.9, count), rng.uniform(0.3, 0.7, count)),
        "gloss": rng.uniform(0, 0.5, count) * (rng.random(count) < 0.3),
    }
    materials = np.stack([fields[name] for name in MATERIAL_FIELDS], axis=1)
    if rng.random() < 0.25:  # look-alike walls and objects
        copies = np.flatnonzero(rng.random(count) < 0.6)
        materials[copies] = materials[rng.choice([0, 1, 4, FACES], len(copies))]
    if outdoors:
        sky = [MATERIAL_FIELDS.index(n) for n in ("contrast", "overlay_contrast", "brightness")]
        materials[2, sky] = 0.02, 0, 1.3
    return materials


def look_at(position: Array, target: Array, roll: float = 0.0) -> Array:
    """`world_from_camera` of a camera that faces `target`, rolled by `roll` radians."""
    x, y, z = target - position
    angles = np.arctan2(x, z), -np.arctan2(y, np.hypot(x, z)), roll
    return Rotation.from_euler("YXZ", angles).as_matrix()


def sample_neighbors(
    rng: Generator, scene: Scene, center: Viewpoint, depth: float, count: int
) -> list[Viewpoint]:
    """Views along a path, as keyframes are, or scattered around the centre's subject."""
    forward = center.world_from_camera[:, 2]
    driving, scattered = rng.random() < 0.2, rng.random() < 0.4
    heading = forward * rng.choice([-1, 1]) * (1, 0, 1) if driving else rng.normal(size=3)
    reach = depth * log_uniform(rng, 0.2, 1.7)[0]
    glance = 0.05 if driving else rng.uniform(0.08, 0.4)
    roll = np.radians(rng.choice([3, 10, 25, 50], p=[0.4, 0.3, 0.22, 0.08]))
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
