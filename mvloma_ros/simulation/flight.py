"""A rendered sequence with exact poses, for the demo and for tests. It needs no files."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.frame import Frame
from mvloma_ros.core.pose import Pose
from mvloma_ros.simulation.renderer import Renderer, Shots
from mvloma_ros.simulation.scenes import Scene, Viewpoint, look_at, sample_scene
from mvloma_ros.simulation.textures import make_tiles

_TILES = 48
_FRAME_NS = 100_000_000


def stamp_of(index: int) -> int:
    return 10**9 + index * _FRAME_NS


def pose_of(view: Viewpoint) -> Pose:
    """`world_from_camera`."""
    return Pose(view.world_from_camera, view.position)


class Flight:
    """A random scene, and frames of it."""

    def __init__(self, seed: int, width: int = 640, height: int = 480) -> None:
        self._size, self._rng = (width, height), np.random.default_rng(seed)
        self.scene, self.start, self.depth = sample_scene(self._rng, _TILES, width)
        self._renderer = Renderer(make_tiles(_TILES, seed), torch.device("cpu"))

    def path(self, count: int) -> list[Viewpoint]:
        """An arc past the scene's subject, rising and falling, with a wandering gaze."""
        right, down, forward = self.start.world_from_camera.T * self.depth
        views = []
        for phase in np.linspace(-1, 1, count):
            offset = (
                0.45 * phase * right + 0.06 * np.sin(4 * phase) * down + 0.1 * phase**2 * forward
            )
            position = self.scene.clamp_inside(self.start.position + offset)
            target = self.start.position + forward + 0.65 * phase * right
            turn = look_at(position, target, 0.12 * np.sin(3 * phase))
            views.append(Viewpoint(position, turn, self.start.focal))
        return views

    def frames(
        self, views: Sequence[Viewpoint], scene: Scene | None = None, depth: bool = False
    ) -> Iterator[Frame]:
        for index, view in enumerate(views):
            frame = rendered_frame(
                self._renderer, scene or self.scene, view, index, self._size, self._rng
            )
            yield frame if depth else replace(frame, depth=None)


def rendered_frame(
    renderer: Renderer,
    scene: Scene,
    view: Viewpoint,
    index: int,
    size: tuple[int, int],
    rng: np.random.Generator,
) -> Frame:
    """With a sensor's noise, and exact depth."""
    (width, height), focal = size, view.focal * size[0]
    brightness, inverse_depth = renderer.render(Shots.of([(scene, view)]), width, height)
    noisy = 255 * brightness[0, 0].numpy() + rng.normal(0, 1.5, (height, width))
    return Frame(
        stamp_of(index),
        noisy.round().clip(0, 255).astype(np.uint8),
        Camera(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2),
        depth=1 / inverse_depth[0, 0].numpy(),
    )
