"""A room of flat panels, drawn fast enough for video, and robots' ways through it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from mvloma_ros.core.camera import Camera
from mvloma_ros.core.frame import Frame, Grey
from mvloma_ros.core.pose import BODY_FROM_OPTICAL, Pose
from mvloma_ros.io.recordings.trajectory import Trajectory
from mvloma_ros.simulation.textures import TILE, make_tiles

CAMERA = Camera(640, 480, 460, 460, 319.5, 239.5)
BASE_FROM_CAMERA = Pose(BODY_FROM_OPTICAL.rotation, np.array([0.2, 0, 0.8]))
_TEXELS = 130
"""A metre. They are about a pixel each at the usual distance."""
_START_NS = 10**12


def on_floor(x: float, y: float, degrees: float) -> Pose:
    return Pose.from_vector([x, y, 0, 0, 0, np.radians(degrees)])


@dataclass(frozen=True)
class Panel:
    """Its middle is at `pose`, and it faces against that z axis, as an image does its camera."""

    texture: Grey
    pose: Pose
    texels: float = _TEXELS


def panel(width: float, height: float, pose: Pose, seed: int, texels: float = _TEXELS) -> Panel:
    columns, rows = (round(side * texels) for side in (width, height))
    down, across = -(-rows // TILE), -(-columns // TILE)
    tiles = make_tiles(down * across, seed).reshape(down, across, TILE, TILE)
    texture = tiles.transpose(0, 2, 1, 3).reshape(down * TILE, -1)[:rows, :columns]
    return Panel(cv2.GaussianBlur(texture, (0, 0), 0.8).clip(min=1), pose, texels)


def upright(x: float, y: float, z: float, degrees: float) -> Pose:
    """Of a panel that one sees when heading that way."""
    return replace(on_floor(x, y, degrees) @ BODY_FROM_OPTICAL, translation=np.array([x, y, z]))


def room(seed: int = 0) -> list[Panel]:
    """Eight metres square, with screens before its walls. Its middle is the origin, and z is up."""
    rng = np.random.default_rng(seed)
    panels = [panel(8.1, 8.1, Pose.from_vector([0, 0, z, 0, 0, 0]), 100 * seed + z) for z in (0, 3)]
    for number in range(12):
        is_wall, degrees = number < 4, 90 * number if number < 4 else 45 * number + 15
        x, y, _ = on_floor(0, 0, degrees).apply(np.array([4 if is_wall else 2.9, 0, 0]))
        size = (8.1, 3.1) if is_wall else rng.uniform(0.8, 1.4, 2)
        pose = upright(x, y, size[1] / 2 - 0.05, degrees + (0 if is_wall else rng.normal(0, 20)))
        panels.append(panel(*size, pose, 100 * seed + 10 + number))
    return panels


def draw(panels: Sequence[Panel], pose: Pose, camera: Camera = CAMERA) -> tuple[Grey, np.ndarray]:
    """The image from that camera pose, and its depth."""
    size, unproject = (camera.width, camera.height), np.linalg.inv(camera.matrix)
    image, nearest = np.zeros(size[::-1], np.uint8), np.full(size[::-1], 1e-3, np.float32)
    x, y = (np.arange(side, dtype=np.float32) for side in size)
    for each in panels:
        seen = each.pose.inverse() @ pose
        rays = seen.rotation @ unproject
        a, b, c = inverse_depth = -rays[2] / seen.translation[2]
        if c + max(a * size[0], 0) + max(b * size[1], 0) <= 0:
            continue
        middle = np.array(each.texture.shape[::-1]) / 2 + each.texels * seen.translation[:2]
        to_texture = np.vstack(
            [each.texels * rays[:2] + np.outer(middle, inverse_depth), inverse_depth]
        )
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        drawn = cv2.warpPerspective(each.texture, to_texture, size, flags=flags)
        inverse = np.float32(a) * x + (np.float32(b) * y + np.float32(c))[:, None]
        front = ((inverse > nearest) & (drawn > 0)).view(np.uint8)
        cv2.copyTo(drawn, front, image)
        cv2.copyTo(inverse, front, nearest)
    return image, 1 / nearest


@dataclass(frozen=True)
class Drive:
    bases: Sequence[Pose]
    """At each frame."""
    rate: float = 30.0
    camera: Camera = CAMERA

    def stamp_ns(self, number: int) -> int:
        return _START_NS + round(number * 1e9 / self.rate)

    def truth(self) -> Trajectory:
        return Trajectory(
            ((self.stamp_ns(n), b) for n, b in enumerate(self.bases)), BASE_FROM_CAMERA
        )

    def frames(
        self,
        panels: Sequence[Panel],
        depth: bool = True,
        moving: Callable[[int], Sequence[Panel]] | None = None,
    ) -> Iterator[Frame]:
        """With a sensor's noise. `moving` gives further panels for each frame's number."""
        shape, last = (self.camera.height, self.camera.width), None
        noise = np.random.default_rng(0).standard_normal((2 * shape[0], 2 * shape[1]), np.float32)
        for number, base in enumerate(self.bases):
            if moving or base is not last:
                shown = [*panels, *(moving(number) if moving else ())]
                (image, metres), last = draw(shown, base @ BASE_FROM_CAMERA, self.camera), base
            top, left = np.random.default_rng(number).integers(shape)
            grain = noise[top : top + shape[0], left : left + shape[1]]
            yield Frame(
                self.stamp_ns(number),
                cv2.addWeighted(image, 1, grain, 2, 0, dtype=cv2.CV_8U),
                self.camera,
                depth=metres + 0.0015 * metres**2 * grain[::-1] if depth else None,
            )


def lap(shares: Sequence[float] | np.ndarray, radius: float = 1.0) -> list[Pose]:
    """Round the room's middle, looking outwards and a little ahead."""
    return [on_floor(0, 0, 360 * share) @ on_floor(radius, 0, 25) for share in shares]


def eased(frames: int) -> np.ndarray:
    """From 0 to 1, starting and ending at rest."""
    return (1 - np.cos(np.linspace(0, np.pi, frames))) / 2
