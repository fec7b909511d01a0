"""Stars of posed RGB-D views, drawn by how much of the centre each neighbour sees."""

from pathlib import Path

import numpy as np

from mvloma_ros.core.errors import InputError
from mvloma_ros.core.pose import Array
from mvloma_ros.io.recordings.posed import PosedEntry, read_posed_scenes
from mvloma_ros.training.real_views import (
    RealView,
    landings,
    pinhole,
    resampled_image,
    resampled_inverse_depth,
)

_PROBES = 300
_DEPTH_TOLERANCE = 0.05
_CENTRES_TRIED = 50
_TRIED_PER_NEIGHBOR = 8


class PosedStars:
    """Overlap is measured as views are drawn, so a data set needs no preparation."""

    def __init__(
        self, folder: Path, size: tuple[int, int], overlap: tuple[float, float], colour: bool
    ) -> None:
        self._folder, self._size, self._overlap, self._colour = folder, size, overlap, colour
        self._scenes = read_posed_scenes(folder)
        counts = np.array([len(scene) for scene in self._scenes])
        self._shares = counts / counts.sum()

    def draw(self, rng: np.random.Generator, views: int) -> list[RealView]:
        least, most = self._overlap
        for _ in range(_CENTRES_TRIED):
            scene = self._scenes[rng.choice(len(self._scenes), p=self._shares)]
            first, *others = rng.permutation(len(scene))
            star, tries = [self._load(scene[first])], _TRIED_PER_NEIGHBOR * (views - 1)
            points = _probes(star[0], rng)
            for entry in (scene[index] for index in others if len(points)):
                camera = pinhole(entry.camera, *self._size)
                pixels, inverse, inside = landings(
                    points, camera, entry.world_from_camera.inverse()
                )
                if inside.mean() < least:
                    continue
                view, tries = self._load(entry), tries - 1
                x, y = pixels[inside].astype(int).T
                seen = np.abs(view.inverse_depth[y, x] / inverse[inside] - 1) < _DEPTH_TOLERANCE
                if least <= seen.sum() / len(points) <= most:
                    star.append(view)
                if len(star) == views:
                    return star
                if not tries:
                    break
        raise InputError(
            f"found no star of {views} views with overlap {least:g}..{most:g} in {self._folder}; "
            "widen it, lower --views, or check that depth and poses share one scale"
        )

    def _load(self, entry: PosedEntry) -> RealView:
        frame, camera = entry.load(), pinhole(entry.camera, *self._size)
        image = resampled_image(frame, camera, self._colour)
        inverse_depth = resampled_inverse_depth(frame, camera)
        return RealView(image, inverse_depth, camera, entry.world_from_camera)


def _probes(view: RealView, rng: np.random.Generator) -> Array:
    """Random points of what the view sees, in the world."""
    known = np.argwhere(view.inverse_depth > 0)
    y, x = known[rng.choice(len(known), min(len(known), _PROBES), replace=False)].T
    local = view.camera.unproject(np.c_[x, y]) / view.inverse_depth[y, x, None]
    return local @ view.world_from_camera.rotation.T + view.world_from_camera.translation
