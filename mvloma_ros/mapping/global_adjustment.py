"""Bundle adjustment of whole submaps, which also refines the lenses."""

from collections.abc import Collection, Iterator

import numpy as np

from mvloma_ros.checks.lens import LensCorrection
from mvloma_ros.core.camera import Camera
from mvloma_ros.core.map import Map
from mvloma_ros.core.pose import Array
from mvloma_ros.mapping.adjustment import Adjustment, LensPrior
from mvloma_ros.mapping.corrections import set_lens

_PIECE = 600
"""Keyframes that are adjusted at once. They take about a gigabyte."""
_SLACK = 16
"""Edges to old keyframes can be tens of sigmas off, and must not be taken for outliers."""
_LENS_SIGMAS = np.array([0.03, 0.05, 0.2, 0.3, 0.005, 0.005])
"""How wrong a calibration may be, in the terms of `Camera.corrected`."""
_FOCAL_SIGMA_WITH_DEPTH = 0.007
"""A depth camera is calibrated by its maker, and its depths are right only with that lens."""
_INDEPENDENT = 8
"""A model's own errors do not average away, so a keyframe's observations count as this many."""
_LINEAR = 0.01
"""A larger change of the focal length outruns its linear model, and takes another round."""
_ROUNDS = 3
"""Each leaves about the square of the change before it."""


def adjusted(atlas: Map, submaps: Collection[int], steps: int) -> Map:
    """A copy, with those submaps adjusted. Each lens is refined in the largest that has it."""
    atlas, refined, lenses = atlas.copy(), set[Camera](), dict(atlas.lenses)
    for submap, numbers in sorted(atlas.submaps.items(), key=lambda item: -len(item[1])):
        keyframes = [atlas.keyframes[number] for number in numbers]
        cameras = {keyframe.camera for keyframe in keyframes}
        new_lens = any(atlas.lenses.get(camera) != lenses.get(camera) for camera in cameras)
        if len(numbers) > 1 and (submap in submaps or new_lens):
            # Held poses would hold the lens that they were found with.
            whole = len(numbers) <= _PIECE and not any(keyframe.rigid for keyframe in keyframes)
            for piece in _pieces(atlas, submap):
                _adjust(atlas, piece, cameras - refined if whole else set(), steps)
        refined |= cameras
    return atlas


def _adjust(atlas: Map, free: list[int], cameras: set[Camera], steps: int) -> None:
    sigmas, keyframes = _LENS_SIGMAS.copy(), [atlas.keyframes[number] for number in free]
    if keyframes[0].submap in atlas.metric:
        sigmas[0] = _FOCAL_SIGMA_WITH_DEPTH
    inflation = float(np.mean([len(k.observations) for k in keyframes])) / _INDEPENDENT
    information = inflation / sigmas**2
    for again in range(_ROUNDS):
        now = {camera: LensCorrection.of(atlas, camera) for camera in cameras}
        priors = {camera: _prior(lens, information) for camera, lens in now.items()}
        # The windows took part of a wrong lens for a rolling shutter.
        adjustment = Adjustment(atlas, free, priors, learn_shutter=again > 0)
        adjustment.run(steps, 1 if again else _SLACK)
        adjustment.store()
        changes = adjustment.lens_changes()
        for camera, change in changes.items():
            set_lens(atlas, camera, now[camera].refined.corrected(change))
        for camera, variance in adjustment.focal_variances().items():
            atlas.focal_sigmas[camera] = (inflation * variance) ** 0.5
        if all(abs(change[0]) < _LINEAR for change in changes.values()):
            break


def _prior(lens: LensCorrection, information: Array) -> LensPrior:
    """A focal length that the map has shown to be wrong no longer draws the lens towards it."""
    mean = -lens.refined.correction_from(lens.given)
    if lens.findings():
        mean[0] = 0
    return LensPrior(mean, information)


def _pieces(atlas: Map, submap: int) -> Iterator[list[int]]:
    """Connected sets of keyframes that cover the submap, each grown from the oldest one left."""
    left = dict(atlas.submaps[submap])
    while left:
        piece = [next(iter(left))]
        del left[piece[0]]
        for number in piece:
            for other in atlas.links[number]:
                if other in left and len(piece) < _PIECE:
                    piece.append(other)
                    del left[other]
        yield sorted(piece)
