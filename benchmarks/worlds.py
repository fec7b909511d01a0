"""Rendered worlds too large for one scene: a long ring, and a corridor of identical bays."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from mvloma_ros.core.frame import Frame
from mvloma_ros.core.pose import Array, Pose
from mvloma_ros.io.recordings.trajectory import Trajectory
from mvloma_ros.simulation.flight import pose_of, rendered_frame, stamp_of
from mvloma_ros.simulation.renderer import Renderer
from mvloma_ros.simulation.scenes import (
    BOXES,
    FACES,
    MATERIAL_FIELDS,
    SOLIDS,
    Scene,
    Viewpoint,
    look_at,
)
from mvloma_ros.simulation.textures import make_tiles

_TILES = 256
_FOCAL = 0.75
_STEP = 0.2
"""Metres between frames: about one keyframe's motion."""
_BOXES_A_METRE = 3
_EYE = -1.3


@dataclass(frozen=True)
class World:
    """Boxes beside a path, in a plain hall. Each frame shows those nearest to its gaze."""

    centers: Array
    rotations: Array
    half_sizes: Array
    materials: Array
    """[boxes, FACES, fields]."""
    views: list[Viewpoint]

    def truth(self) -> Trajectory:
        poses = ((stamp_of(n), pose_of(view)) for n, view in enumerate(self.views))
        return Trajectory(poses, Pose.identity())

    def frames(self, depth: bool = False, compiled: bool = True) -> list[Frame]:
        renderer = Renderer(make_tiles(_TILES, 0), torch.device("cpu"), compiled)
        rng = np.random.default_rng(0)
        frames = (
            rendered_frame(renderer, self._scene(view), view, number, (640, 480), rng)
            for number, view in enumerate(self.views)
        )
        return [frame if depth else replace(frame, depth=None) for frame in frames]

    def _scene(self, view: Viewpoint) -> Scene:
        gaze = view.position + 4 * view.world_from_camera[:, 2]
        near = np.argsort(np.linalg.norm(self.centers - gaze, axis=1))[: BOXES - 1]
        centers, half_sizes = np.tile([0, 1e3, 0.0], (SOLIDS, 1)), np.ones((SOLIDS, 3))
        rotations = np.tile(np.eye(3), (SOLIDS, 1, 1))
        materials = np.tile(self.materials[0], (SOLIDS, 1, 1))
        centers[0], half_sizes[0] = (0, -3, 0), (200, 3, 200)
        materials[0][:, [MATERIAL_FIELDS.index(n) for n in ("contrast", "overlay_contrast")]] = 0
        centers[1:BOXES], half_sizes[1:BOXES] = self.centers[near], self.half_sizes[near]
        rotations[1:BOXES], materials[1:BOXES] = self.rotations[near], self.materials[near]
        light = np.array([0.3, -0.9, 0.3])
        return Scene(centers, rotations, half_sizes, materials.reshape(SOLIDS * FACES, -1), light)


def _boxes(rng: np.random.Generator, length: float) -> tuple[Array, Array, Array, Array]:
    """Along x, two to five metres away on z."""
    count = round(length * _BOXES_A_METRE)
    along = (np.arange(count) + rng.random(count)) / _BOXES_A_METRE
    centers = np.column_stack([along, rng.uniform(-2.8, 0, count), rng.uniform(2.2, 5, count)])
    half_sizes = rng.uniform(0.06, 0.2, (count, 3)) * centers[:, 2:] * (1, 1, 0.4)
    rotations = Rotation.from_rotvec(rng.normal(0, 0.3, (count, 3))).as_matrix()
    ranges = {
        "tile": (0, _TILES),
        "overlay_tile": (0, _TILES),
        "texels_per_metre": (100, 250),
        "overlay_scale": (0.3, 2),
        "offset_u": (0, 1024),
        "offset_v": (0, 1024),
        "period": (1e6, 1e6),
        "contrast": (0.6, 1.2),
        "overlay_contrast": (0.1, 0.5),
        "brightness": (0.3, 0.7),
        "gloss": (0, 0),
    }
    materials = np.stack([rng.uniform(*ranges[n], (count, FACES)) for n in MATERIAL_FIELDS], axis=2)
    return centers, rotations, half_sizes, materials


def _walk(distance: float) -> Viewpoint:
    """Along x, swaying, and looking at the boxes a little ahead."""
    position = np.array(
        [distance, _EYE + 0.08 * np.sin(1.1 * distance), 0.15 * np.sin(0.7 * distance)]
    )
    gaze = (0.3 + 0.15 * np.sin(0.5 * distance), 0.05 * np.sin(0.9 * distance), 1)
    return Viewpoint(position, look_at(position, position + gaze, 0.05 * np.sin(distance)), _FOCAL)


def ring(keyframes: int, seed: int, laps: int = 1) -> World:
    """So many frames a lap; the last fiftieth is over the start again. No two laps sway alike."""
    length = 0.98 * keyframes * _STEP
    radius = length / (2 * np.pi)

    def bent(point: Array, rotation: Array) -> tuple[Array, Array]:
        turn = Rotation.from_rotvec([0, point[0] / radius, 0]).as_matrix()
        return turn @ (0, point[1], radius + point[2]), turn @ rotation

    centers, rotations, *rest = _boxes(np.random.default_rng(seed), length)
    placed = map(np.array, zip(*map(bent, centers, rotations), strict=True))
    steps = (_walk(n * _STEP) for n in range(laps * keyframes))
    views = [Viewpoint(*bent(step.position, step.world_from_camera), _FOCAL) for step in steps]
    return World(*placed, *rest, views)


def corridor(bays: int, seed: int, bay_length: float = 6.0) -> World:
    """Past bays that are the same to the last texel, and back past half of them."""
    centers, *rest = _boxes(np.random.default_rng(seed), bay_length)
    numbers = range(-1, bays + 2)
    centers = np.concatenate([centers + np.array([n * bay_length, 0, 0]) for n in numbers])
    out = np.arange(0, bays * bay_length, _STEP)
    views = [_walk(x) for x in (*out, *(out[: len(out) // 2 : -1] - _STEP / 2))]
    return World(centers, *(np.concatenate([part] * len(numbers)) for part in rest), views)
