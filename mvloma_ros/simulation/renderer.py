"""A ray caster in torch, so that it runs wherever training does. Depth is exact."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mvloma_ros.simulation.scenes import BOXES, FACES, MATERIAL_FIELDS, SOLIDS, Scene, Viewpoint
from mvloma_ros.simulation.textures import TILE, Tile

_LEVELS = 8
_NEAR = 0.02
_FAR = 1e6
_INDEX_BITS = 63


def _level_start(side: Tensor | int) -> Tensor | int:
    """Where the mip level of that side begins, with a tile's levels stored one after another."""
    return (TILE**2 - side * side) // 3 * 4


_TILE_LENGTH = int(_level_start(TILE >> _LEVELS))


@dataclass(frozen=True)
class Shots:
    """N views to render, each with its scene's solids expressed relative to the camera."""

    solids: Tensor
    """[N, SOLIDS, 18]: unit solid from camera ray (9), the eye there (3), half sizes, light."""
    materials: Tensor
    """[N, SOLIDS * FACES, len(MATERIAL_FIELDS)]."""
    focal: Tensor
    """[N], in image widths."""
    world_from_camera: Tensor
    """[N, 4, 4]."""

    @classmethod
    def of(cls, views: Sequence[tuple[Scene, Viewpoint]]) -> "Shots":
        solids, poses = [], np.tile(np.eye(4), (len(views), 1, 1))
        for pose, (scene, view) in zip(poses, views, strict=True):
            solid_from_world = scene.world_from_solid.transpose(0, 2, 1)
            to_unit = solid_from_world / scene.half_sizes[:, :, None]
            rays = (to_unit @ view.world_from_camera).reshape(-1, 9)
            eye = np.einsum("sij,sj->si", to_unit, view.position - scene.centers)
            solids.append(np.c_[rays, eye, scene.half_sizes, solid_from_world @ scene.light])
            pose[:3, :3], pose[:3, 3] = view.world_from_camera, view.position
        arrays = solids, [s.materials for s, _ in views], [v.focal for _, v in views], poses
        return cls(*(torch.from_numpy(np.array(array, np.float32)) for array in arrays))

    def to(self, device: torch.device) -> "Shots":
        return Shots(*(getattr(self, f.name).to(device, non_blocking=True) for f in fields(self)))


class Renderer:
    """`compiled` costs some seconds at first, and then renders many times faster."""

    def __init__(self, tiles: Tile, device: torch.device, compiled: bool = False) -> None:
        steps: list[Callable[..., Any]] = [_hit_box, _hit_ball, _shade]
        self._hit_box, self._hit_ball, self._shade = (
            torch.compile(step, dynamic=False, disable=not compiled) for step in steps
        )
        parts = []
        for part in torch.from_numpy(tiles).split(64):
            levels = [part.to(device).float()]
            for _ in range(_LEVELS - 1):
                levels.append(F.avg_pool2d(levels[-1], 2))
            parts.append(torch.cat([level.flatten(1) for level in levels], 1).round().byte())
        self._texels = torch.cat(parts).flatten()

    @torch.no_grad()
    def render(
        self, shots: Shots, width: int, height: int, samples: int = 2
    ) -> tuple[Tensor, Tensor]:
        """Brightness, near 0..1, and inverse depth: [N, 1, H, W] each. `samples` is per axis."""
        device = self._texels.device
        focal = shots.focal[:, None, None] * width * samples
        x, y = (
            torch.arange(n * samples, device=device) - (n * samples - 1) / 2
            for n in (width, height)
        )
        x, y = x / focal, y[:, None] / focal
        room, *others = shots.solids.permute(1, 2, 0)[..., None, None].contiguous()
        indices = torch.arange(SOLIDS, device=device, dtype=torch.int32)
        nearest = _pack(_slab(room.unbind(), x, y)[1], indices[0])
        for number, solid in enumerate(others, start=1):
            hit = self._hit_box if number < BOXES else self._hit_ball
            nearest = hit(nearest, solid, indices[number], x, y)
        both = self._shade(self._texels, shots.solids, shots.materials, nearest, x, y, focal)
        brightness, inverse_depth = (F.avg_pool2d(part[:, None], samples) for part in both)
        return brightness, inverse_depth


def _local_rays(solid: Sequence[Tensor], x: Tensor, y: Tensor) -> list[Tensor]:
    return [solid[row] * x + solid[row + 1] * y + solid[row + 2] for row in (0, 3, 6)]


def _dot(a: Sequence[Tensor], b: Sequence[Tensor]) -> Tensor:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _slab(solid: Sequence[Tensor], x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The depths at which rays enter and leave unit cubes."""
    enter, leave = [], []
    for ray, eye in zip(_local_rays(solid, x, y), solid[9:12], strict=True):
        inverse = 1 / (ray + 1e-12)
        middle, reach = -eye * inverse, inverse.abs()
        enter.append(middle - reach)
        leave.append(middle + reach)
    return enter[0].maximum(enter[1]).maximum(enter[2]), leave[0].minimum(leave[1]).minimum(
        leave[2]
    )


def _pack(depth: Tensor, index: Tensor) -> Tensor:
    """Positive floats order as their bits do, so one integer minimum tracks depth and solid."""
    return (depth.view(torch.int32) & ~_INDEX_BITS) | index


def _hit_box(nearest: Tensor, solid: Tensor, index: Tensor, x: Tensor, y: Tensor) -> Tensor:
    enter, leave = _slab(solid.unbind(), x, y)
    return nearest.minimum(
        _pack(torch.where((enter < leave) & (enter > _NEAR), enter, _FAR), index)
    )


def _hit_ball(nearest: Tensor, solid: Tensor, index: Tensor, x: Tensor, y: Tensor) -> Tensor:
    ray, eye = _local_rays(solid.unbind(), x, y), solid[9:12].unbind()
    length = _dot(ray, ray)
    closest = -_dot(ray, eye) / length
    miss = [e + closest * r for e, r in zip(eye, ray, strict=True)]
    chord = (1 - _dot(miss, miss)) / length
    enter = closest - chord.clamp(min=0).sqrt()
    return nearest.minimum(_pack(torch.where((chord > 0) & (enter > _NEAR), enter, _FAR), index))


def _look_up(table: Tensor, rows: Tensor) -> list[Tensor]:
    """table [N, R, C] at rows [N, H, W] -> C tensors [N, H, W]."""
    return [column.gather(1, rows.flatten(1)).view_as(rows) for column in table.unbind(2)]


def _shade(
    texels: Tensor,
    solids: Tensor,
    materials: Tensor,
    nearest: Tensor,
    x: Tensor,
    y: Tensor,
    focal: Tensor,
) -> tuple[Tensor, Tensor]:
    """Brightness and inverse depth, [N, H, W], where the rays (x, y, 1) hit."""
    index, depth = (nearest & _INDEX_BITS).long(), nearest.view(torch.float32)
    solid = _look_up(solids, index)
    ray, size, light = _local_rays(solid, x, y), solid[12:15], solid[15:18]
    point = [eye + depth * r for eye, r in zip(solid[9:12], ray, strict=True)]
    on_x = (point[0].abs() >= point[1].abs()) & (point[0].abs() >= point[2].abs())
    on_y = ~on_x & (point[1].abs() >= point[2].abs())
    on_face = on_x, on_y, ~on_x & ~on_y
    outward = torch.where(on_x, point[0], torch.where(on_y, point[1], point[2]))
    face = torch.where(on_x, 0, torch.where(on_y, 2, 4)) + (outward > 0)
    material = dict(zip(MATERIAL_FIELDS, _look_up(materials, index * FACES + face), strict=True))

    normal = [
        torch.where(index >= BOXES, p, p * on) / s * torch.where(index == 0, -1, 1)
        for p, on, s in zip(point, on_face, size, strict=True)
    ]
    sight = [r * s for r, s in zip(ray, size, strict=True)]
    normal_length, sight_length = _dot(normal, normal).sqrt(), _dot(sight, sight).sqrt()
    facing = _dot(normal, sight) / (normal_length * sight_length)
    lit = _dot(normal, light) / normal_length
    highlight = (_dot(sight, light) / sight_length - 2 * facing * lit).clamp(min=0) ** 12

    density = material["texels_per_metre"]
    u = torch.where(on_x, point[2] * size[2], point[0] * size[0]) * density + 2e4
    v = torch.where(on_y, point[2] * size[2], point[1] * size[1]) * density + 2e4
    spacing = depth / focal * density * facing.abs().clamp(min=0.03) ** -0.6
    base_u, base_v = u % material["period"], v % material["period"]
    offset_u, offset_v, scale = (material[n] for n in ("offset_u", "offset_v", "overlay_scale"))
    base = _sample(texels, material["tile"], base_u + offset_u, base_v + offset_v, spacing)
    overlay = _sample(
        texels,
        material["overlay_tile"],
        u * scale + offset_v,
        v * scale + offset_u,
        spacing * scale,
    )
    albedo = material["brightness"] + material["contrast"] * (base - 0.45)
    albedo = albedo.clamp(min=0.02) * (1 + 2 * material["overlay_contrast"] * (overlay - 0.45))
    return albedo * (0.8 + 0.3 * lit) + material["gloss"] * highlight, 1 / depth


def _sample(texels: Tensor, tile: Tensor, u: Tensor, v: Tensor, spacing: Tensor) -> Tensor:
    """A bilinear read, in 0..1, of a mirrored tile's mip level for rays `spacing` texels apart."""
    level = (spacing.log2() + 0.5).clamp(0, _LEVELS - 1).floor()
    side = (TILE * torch.exp2(-level)).round()
    stride = side.long()
    start = tile.long() * _TILE_LENGTH + _level_start(stride)
    corners, weights = [], []
    for coordinate in (u, v):
        mirrored = (coordinate % (2 * TILE) - TILE).abs() * (side / TILE) - 0.5
        mirrored = mirrored.nan_to_num().clamp(min=0).minimum(side - 1.001)
        corners.append(mirrored.long())
        weights.append(mirrored - corners[-1])
    first = start + corners[1] * stride + corners[0]
    top, bottom = (
        texels[row].float().lerp(texels[row + 1].float(), weights[0])
        for row in (first, first + stride)
    )
    return top.lerp(bottom, weights[1]) / 255
