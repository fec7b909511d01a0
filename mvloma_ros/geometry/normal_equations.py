"""Robust least squares over the reprojection model, with the landmarks eliminated.

Each landmark is one unknown, so the Schur complement (Triggs et al., 2000) is one matrix product.
"""

from dataclasses import dataclass, replace

import numpy as np

from mvloma_ros.core.pose import Array
from mvloma_ros.geometry.reprojection import Fit, Floats, Indices, Measurements, Reprojection
from mvloma_ros.geometry.robust import robust_cost, robust_weights

HELD = -1


@dataclass(frozen=True)
class Depths:
    """Inverse depths, by landmark, and the information of each."""

    inverse: Array
    information: Array

    @classmethod
    def unknown(cls, count: int) -> "Depths":
        return cls(np.zeros(count), np.zeros(count))


@dataclass(frozen=True)
class System:
    """The normal equations of the U free unknowns of the views, with the L depths eliminated."""

    matrix: Array
    gradient: Array
    coupling: Array
    """[L, U]."""
    depth_information: Array
    depth_gradient: Array
    depth_variance: Array
    """[L]; zero for the depths that are held."""
    steepness: Floats
    """[P, C]: what each observation adds to its landmark's information."""

    def depth_step(self, step: Array) -> Array:
        return -self.depth_variance * (self.depth_gradient + self.coupling @ step)


class Problem:
    """Few enough views for dense matrices: a star, a window, or one batch of a map's landmarks."""

    def __init__(self, given: Measurements, columns: Indices, measured: Depths | None) -> None:
        """`columns` [V, 12 + LENS_TERMS] numbers the unknowns of each view, or says `HELD`.

        `measured` is what a depth image says of the landmarks in their hosts.
        """
        self.model = model = Reprojection(given, (columns != HELD).any(1))
        self.measured, self.size = measured, int(columns.max()) + 1
        targets, hosts = (columns[views[: model.active]] for views in (model.targets, model.hosts))
        spans = [slice(6), slice(6, 12)] + [slice(12, None)] * (given.ray_by_lens is not None)
        own = np.concatenate([side[:, span] for span in spans for side in (targets, hosts)], axis=1)
        # What is held is summed into one more column, which is then cut off.
        self._columns, width = own % (self.size + 1), self.size + 1
        self._cells = self._columns[:, :, None] * width + self._columns[:, None]
        self._couplings = model.landmarks[: model.active, None] * width + self._columns[:, :, None]

    def cost(self, fit: Fit, slack: float = 1.0) -> float:
        cost = robust_cost(fit.squared_errors, slack) + robust_cost(fit.errors[2:] ** 2, slack)
        if self.measured is not None:
            gap = fit.unknowns.inverse_depths - self.measured.inverse
            cost += robust_cost(self.measured.information * gap**2)
        return cost

    def linearise(self, fit: Fit, slack: float, depth_damping: Array | float = 1e-9) -> System:
        model, inverse_depths, width = self.model, fit.unknowns.inverse_depths, self.size + 1
        by_views, by_depth, gradient, depth_gradient, information = self._slopes(fit, slack)
        steepness = np.einsum("ipc,ipc->pc", by_depth, by_depth)
        information = information + _sums(model.landmarks, steepness, len(inverse_depths))
        # A point pressed against infinity stays there.
        free = (inverse_depths > 0) | (depth_gradient < 0)
        variance = free / (information * 1.000001 + depth_damping)

        chunks, count, rows, columns = by_views.shape
        flat = by_views.reshape(chunks, count, rows * columns)
        mixed = np.einsum("pnic,ipc->pnc", by_views, by_depth[:, :chunks])
        matrix = _sums(self._cells, flat @ flat.transpose(0, 2, 1), width**2)
        coupling = _sums(self._couplings, mixed, len(variance) * width).reshape(-1, width)[:, :-1]
        scaled = coupling * np.sqrt(variance)[:, None]
        return System(
            matrix.reshape(width, width)[:-1, :-1] - scaled.T @ scaled,
            gradient - (variance * depth_gradient) @ coupling,
            coupling,
            information,
            depth_gradient,
            variance,
            steepness,
        )

    def with_gradients(self, system: System, fit: Fit, slack: float) -> System:
        """Those at `fit`, with an earlier system's matrices: a chord step, which costs far less."""
        *_, gradient, depth_gradient, _ = self._slopes(fit, slack)
        gradient = gradient - (system.depth_variance * depth_gradient) @ system.coupling
        return replace(system, gradient=gradient, depth_gradient=depth_gradient)

    def _slopes(self, fit: Fit, slack: float) -> tuple[Array, Array, Array, Array, Array | float]:
        """The weighted Jacobians and the gradients, of the views and of the depths; and what the
        measured depths add to the depths' information."""
        squared = np.concatenate([fit.squared_errors[None]] * 2 + [fit.errors[2:] ** 2])
        roots, inverse_depths = np.sqrt(robust_weights(squared, slack)), fit.unknowns.inverse_depths
        by_views, by_depth = self.model.jacobians(fit, roots)
        errors, by_depth = (fit.errors * roots).astype(np.float64), by_depth.astype(np.float64)
        slope = np.einsum("ipc,ipc->pc", by_depth, errors)
        depth_gradient = _sums(self.model.landmarks, slope, len(inverse_depths))
        pull: Array | float = 0.0
        if self.measured is not None:
            gap = inverse_depths - self.measured.inverse
            pull = self.measured.information * robust_weights(self.measured.information * gap**2)
            depth_gradient += pull * gap
        chunks, count, rows, columns = by_views.shape
        errors = errors[:, :chunks].transpose(1, 0, 2).reshape(chunks, rows * columns, 1)
        products = by_views.reshape(chunks, count, rows * columns) @ errors
        gradient = _sums(self._columns, products, self.size + 1)[:-1]
        return by_views, by_depth, gradient, depth_gradient, pull


def _sums(places: Indices, values: Array, size: int) -> Array:
    return np.bincount(places.ravel(), values.ravel(), size).astype(np.float64, copy=False)
