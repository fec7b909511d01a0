"""Bundle adjustment of a window or of a whole map: Levenberg-Marquardt over batches of landmarks.

Each batch is a small dense problem. Their Schur complements add up to one system of the views.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from mvloma_ros.core.camera import LENS_TERMS, Camera
from mvloma_ros.core.map import Map
from mvloma_ros.core.pose import Array
from mvloma_ros.geometry.normal_equations import HELD, Problem, System
from mvloma_ros.geometry.reprojection import Fit, Indices, Unknowns
from mvloma_ros.geometry.robust import robust_weights
from mvloma_ros.geometry.shutter import ShutterPrior, shutter_information
from mvloma_ros.mapping.bundle import Bundle

_BATCH = 6000
"""Observations. Larger batches leave the processor's cache, and span more views."""
_DENSE = 2400
"""Unknowns. Up to here a dense Cholesky factor is faster than a sparse one."""
_EASING = 4.0
"""The loss starts wide, and narrows by this factor at each step."""
_FAR, _CHORDS = 0.2, 4
"""After a step that lowers the cost by less than that share, the matrices serve that many more."""
_GLOBAL_SHUTTER = 4e-4
"""A shutter's spread that moves no pixel by more than a tenth."""
_SETTLED = 5e-4
"""The share of the cost that is worth no further step."""
# In one step, what nothing measures should move by about this much: a pose in scene depths and in
# radians, and an inverse depth in multiples of the scene's. This also holds one camera's scale.
_POSE_STEP, _DEPTH_STEP = 0.1, 0.5
_SUPPORT, _RIGID = 0.25, 1e15
"""A view is held while a smaller share of its observations is within the loss's cutoff. Those few
cannot fix its pose, and the rest cost no more wherever it goes."""


@dataclass(frozen=True)
class LensPrior:
    mean: Array
    """[LENS_TERMS], from the lens that the map has now."""
    information: Array


@dataclass(frozen=True)
class _Batch:
    problem: Problem
    views: Indices
    landmarks: slice
    columns: Indices
    """Of the whole system, for each of its own."""
    depth_damping: Array

    def fit(self, unknowns: Unknowns) -> Fit:
        views, depths = self.views, unknowns.inverse_depths[self.landmarks]
        own = unknowns.poses[views], unknowns.shutters[views], unknowns.lenses[views]
        return self.problem.model.evaluate(Unknowns(*own, depths))


class Adjustment:
    """The unknowns are the free poses, then the lenses that have a prior, then the shutters."""

    def __init__(
        self,
        atlas: Map,
        free: Sequence[int],
        lenses: dict[Camera, LensPrior] | None = None,
        learn_shutter: bool = False,
    ) -> None:
        """With `learn_shutter` it finds how much rolling shutter the free keyframes show."""
        self._learns = learn_shutter
        self._atlas, self._lenses = atlas, lenses or {}
        self._bundle = bundle = Bundle(atlas, free)
        self._free = np.searchsorted(bundle.numbers, free)
        posed = [view for view in self._free.tolist() if not bundle.keyframes[view].rigid]
        if len(posed) == len(bundle.numbers):
            posed.remove(0)  # nothing else holds the frame
        self._spreads = np.array([keyframe.shutter_spread for keyframe in bundle.keyframes])
        self._shuttered = self._free[learn_shutter | (self._spreads[self._free] > _GLOBAL_SHUTTER)]
        self._columns = columns = np.full((len(bundle.numbers), 12 + LENS_TERMS), HELD)
        columns[posed, :6] = np.arange(6 * len(posed)).reshape(-1, 6)
        self._lens_views = []
        for camera in self._lenses:
            through = [keyframe.camera == camera for keyframe in bundle.keyframes]
            columns[through, 12:] = columns.max() + 1 + np.arange(LENS_TERMS)
            self._lens_views.append(through.index(True))
        count = 6 * len(self._shuttered)
        columns[self._shuttered, 6:12] = columns.max() + 1 + np.arange(count).reshape(-1, 6)
        self._size, self._batches = int(columns.max()) + 1, self._split()
        self.found = bundle.unknowns()
        self._systems: list[System] = []

    def run(self, steps: int, slack: float) -> None:
        """The loss starts `slack` times wider than it ends."""
        if not (self._batches and self._size):
            return
        fits, damping, chords = [batch.fit(self.found) for batch in self._batches], 1e-7, 0
        for step in range(steps):
            self._linearise(fits, slack, afresh=not chords)
            if self._learns and step == 1 and self._size <= _DENSE:
                self._learn_shutter()
            trial = self._stepped(damping, self._unsupported(fits, slack))
            tried = [batch.fit(trial) for batch in self._batches]
            before, after = self._cost(self.found, fits, slack), self._cost(trial, tried, slack)
            if after < before:
                self.found, fits, damping = trial, tried, damping / 10
                near = after > (1 - _FAR) * before
                chords = (chords or _CHORDS + 1) - 1 if near else 0
            else:
                damping, chords = max(30 * damping, 1e-4), 0
            if slack == 1 and abs(before - after) < _SETTLED * before:
                break
            slack = max(1, slack / _EASING)

    def lens_changes(self) -> dict[Camera, Array]:
        return dict(zip(self._lenses, self.found.lenses[self._lens_views], strict=True))

    def focal_variances(self) -> dict[Camera, float]:
        found: dict[Camera, float] = {}
        for camera, view in zip(self._lenses, self._lens_views, strict=True):
            if self._systems:
                unit = np.eye(1, self._size, self._columns[view, 12])[0]
                diagonal = self._diagonal(0) + self._priors(self.found)[0]
                found[camera] = max(0.0, float(unit @ _solve(self._matrix, diagonal, unit)))
        return found

    def store(self) -> None:
        """Write poses, shutters and depths into the map. The lenses are left to the caller."""
        information = np.zeros(len(self.found.inverse_depths))
        for batch, system in zip(self._batches, self._systems, strict=False):
            information[batch.landmarks] = system.depth_information
        if self._systems:
            self._bundle.store(self._atlas, self.found, information, self._free, self._spreads)

    def _split(self) -> list[_Batch]:
        bundle, batches = self._bundle, []
        count = len(bundle.landmarks)
        cuts = np.linspace(0, count, -(-count // _BATCH), endpoint=False).astype(int)
        cuts = np.unique([*np.searchsorted(bundle.landmarks, bundle.landmarks[cuts]), count])
        for start, end in pairwise(cuts.tolist()):
            span = slice(start, end)
            landmarks = slice(bundle.landmarks[start], bundle.landmarks[end - 1] + 1)
            views = np.union1d(bundle.hosts[landmarks], bundle.targets[span])
            shared = self._columns[views]
            columns = np.unique(shared[shared != HELD])
            own = np.where(shared == HELD, HELD, np.searchsorted(columns, shared))
            given = bundle.measurements(span, views, bool(self._lenses))
            problem = Problem(given, own, bundle.measured(landmarks))
            damping = (bundle.depths[bundle.hosts[landmarks]] / _DEPTH_STEP) ** 2
            batches.append(_Batch(problem, views, landmarks, columns, damping))
        return batches

    def _linearise(self, fits: Sequence[Fit], slack: float, afresh: bool) -> None:
        pairs = zip(self._batches, fits, strict=True)
        if afresh:
            self._systems = [b.problem.linearise(fit, slack, b.depth_damping) for b, fit in pairs]
            self._matrix = self._assembled()
        else:
            olds = zip(pairs, self._systems, strict=True)
            self._systems = [b.problem.with_gradients(old, fit, slack) for (b, fit), old in olds]
        self._gradient = np.zeros(self._size)
        for batch, system in zip(self._batches, self._systems, strict=True):
            self._gradient[batch.columns] += system.gradient

    def _assembled(self) -> Array | sparse.csc_array:
        shape, pairs = (self._size, self._size), zip(self._batches, self._systems, strict=True)
        if self._size <= _DENSE:
            matrix = np.zeros(shape)
            for batch, system in pairs:
                matrix[np.ix_(batch.columns, batch.columns)] += system.matrix
            return matrix
        entries = []
        for batch, system in pairs:
            rows, columns = np.nonzero(system.matrix)
            places = batch.columns.astype(np.int32)
            entries.append((system.matrix[rows, columns], places[rows], places[columns]))
        values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
        return sparse.csc_array((values, (rows, columns)), shape)

    def _priors(self, unknowns: Unknowns) -> tuple[Array, Array]:
        """Each unknown's information under its prior, and its distance from the prior's mean."""
        information, gaps = np.zeros((2, *self._columns.shape))
        information[:, 6:12] = shutter_information(self._spreads, self._bundle.depths)
        gaps[:, 6:12] = unknowns.shutters
        for camera, prior in self._lenses.items():
            through = [keyframe.camera == camera for keyframe in self._bundle.keyframes]
            information[through, 12:] = prior.information
            gaps[through, 12:] = unknowns.lenses[through] - prior.mean
        return self._flat(information), self._flat(gaps)

    def _flat(self, by_view: Array) -> Array:
        flat = np.zeros(self._size + 1)
        flat[self._columns] = by_view
        return flat[:-1]

    def _cost(self, unknowns: Unknowns, fits: Sequence[Fit], slack: float) -> float:
        information, gaps = self._priors(unknowns)
        costs = (b.problem.cost(fit, slack) for b, fit in zip(self._batches, fits, strict=True))
        return sum(costs) + float(information @ gaps**2)

    def _diagonal(self, damping: float) -> Array:
        sizes = np.ones(self._columns.shape)
        sizes[:, :3] = self._bundle.depths[:, None]
        return damping * self._matrix.diagonal() + self._flat((_POSE_STEP * sizes) ** -2)

    def _unsupported(self, fits: Sequence[Fit], slack: float) -> Indices:
        margins = np.zeros(len(self._columns))
        for batch, fit in zip(self._batches, fits, strict=True):
            model = batch.problem.model
            votes = (model.real * ((robust_weights(fit.squared_errors, slack) > 0) - _SUPPORT)).sum(
                1
            )
            for views in model.hosts, model.targets:
                margins += np.bincount(batch.views[views], votes, len(margins))
        return np.flatnonzero(margins < 0)

    def _stepped(self, damping: float, held: Indices) -> Unknowns:
        information, gaps = self._priors(self.found)
        stiffness = np.zeros(self._columns.shape)
        stiffness[held, :12] = _RIGID
        diagonal = self._diagonal(damping) + information + self._flat(stiffness)
        step = -_solve(self._matrix, diagonal, self._gradient + information * gaps)
        depth_step = np.zeros(len(self.found.inverse_depths))
        for batch, system in zip(self._batches, self._systems, strict=True):
            depth_step[batch.landmarks] = system.depth_step(step[batch.columns]) / (1 + damping)
        return self.found.moved(np.append(step, 0)[self._columns], depth_step)

    def _learn_shutter(self) -> None:
        views = self._shuttered
        prior = ShutterPrior.initial(len(views), 1 / float(np.median(self._bundle.depths[views])))
        matrix = self._matrix + np.diag(self._diagonal(0))
        self._spreads[views] = prior.updated(
            matrix, self._gradient, self.found.shutters[views]
        ).likely


def _solve(matrix: Array | sparse.csc_array, diagonal: Array, vector: Array) -> Array:
    """Zero if rounding has left the system indefinite: the step then fails, and damping rises."""
    try:
        if isinstance(matrix, np.ndarray):
            damped = matrix.copy()
            damped.flat[:: len(diagonal) + 1] += diagonal
            factor = linalg.cho_factor(damped.T, overwrite_a=True, check_finite=False)
            return np.asarray(linalg.cho_solve(factor, vector, check_finite=False))
        damped = sparse.csc_matrix(matrix + sparse.diags(diagonal))
        return np.asarray(
            splu(damped, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True}).solve(vector)
        )
    except (linalg.LinAlgError, RuntimeError):
        return np.zeros(len(vector))
