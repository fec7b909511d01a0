"""A star's reprojection errors, and their normal equations.

A twist is (translation, rotation). Each view has one for its rolling shutter: how far the camera
moves between the optical axis's row and a row one focal length below. The unknowns are a twist
for each of the E poses, the E + 1 shutters with the centre's last, and each track's inverse depth.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from mvloma_ros.core.pose import Array, cross_matrices
from mvloma_ros.geometry.observations import MIN_DEPTH, Observations, on_planes
from mvloma_ros.geometry.robust import robust_cost, robust_weights

_MAX_ROW = 2.0
_CELL = 0.1
"""In focal lengths."""


@dataclass(frozen=True)
class Depths:
    """Inverse depths, by the centre's keypoint index, and the information of each."""

    inverse: Array
    information: Array

    @classmethod
    def unknown(cls, count: int) -> "Depths":
        return cls(np.zeros(count), np.zeros(count))


@dataclass(frozen=True)
class Unknowns:
    poses: Array
    """[E, 3, 4]."""
    shutters: Array
    """[E + 1, 6]."""
    inverse_depths: Array

    def moved(self, step: Array, depth_step: Array) -> "Unknowns":
        twists, edges = step.reshape(-1, 6), len(self.poses)
        poses = Rotation.from_rotvec(twists[:edges, 3:]).as_matrix() @ self.poses
        poses[:, :, 3] += twists[:edges, :3]
        depths = np.maximum(self.inverse_depths + depth_step, 0)
        return Unknowns(poses, self.shutters + twists[edges:], depths)


@dataclass(frozen=True)
class Fit:
    """Arrays of all N matches have N last, so that NumPy works on long rows."""

    unknowns: Unknowns
    points: Array
    """[3, N] in the neighbours, times the inverse depth."""
    by_depth: Array
    """[3, N]: how they move with it."""
    depths: Array
    """Of `points`, along their normals."""
    errors: Array
    squared_errors: Array


@dataclass(frozen=True)
class System:
    """The normal equations of the P = 12 E + 6 twists' parts, with the K depths eliminated."""

    matrix: Array
    gradient: Array
    coupling: Array
    """[P, K]."""
    depth_information: Array
    depth_gradient: Array
    depth_variance: Array
    """[K]; zero for the depths that are held."""
    noise: Array
    """[E]: each edge's variance, as a multiple of what its sigmas claim."""

    def depth_step(self, step: Array) -> Array:
        return -self.depth_variance * (self.depth_gradient + step @ self.coupling)


class Problem:
    """Without `measured` depths, the normal equations hold the scale where it is."""

    def __init__(self, edges: Sequence[Observations], measured: Depths | None) -> None:
        self.measured = measured
        counts = [len(edge) for edge in edges]
        self.spans = [slice(end - n, end) for n, end in zip(counts, np.cumsum(counts), strict=True)]
        self.tracks = np.concatenate([edge.tracks for edge in edges])
        self.center = np.concatenate([edge.center for edge in edges]).T.copy()
        self.normals = np.concatenate([edge.normals for edge in edges]).T.copy()
        self.whiten = np.concatenate([edge.whiten for edge in edges]).T.copy()
        self.to_row = np.concatenate([edge.to_row for edge in edges]).T.copy()
        self.center_places = np.concatenate([edge.center_places for edge in edges]).T
        self.center_rows = self.center_places[1].clip(-_MAX_ROW, _MAX_ROW)
        # For each edge, the unknowns of its pose, its shutter and the centre's.
        twists = [(e, len(edges) + e, 2 * len(edges)) for e in range(len(edges))]
        self.columns = (6 * np.array(twists)[..., None] + np.arange(6)).reshape(-1, 18)

    def evaluate(self, unknowns: Unknowns) -> Fit:
        poses, shutters = unknowns.poses, unknowns.shutters
        motions = np.concatenate([cross_matrices(shutters[:, 3:]), shutters[:, :3, None]], axis=2)
        of_neighbor = motions[:-1, :, :3] @ poses
        of_neighbor[:, :, 3] += shutters[:-1, :3]
        maps = np.concatenate([poses, of_neighbor, poses[:, :, :3] @ motions[-1]], axis=1)
        source = np.concatenate([self.center, unknowns.inverse_depths[self.tracks][None]])
        parts = np.empty((12, len(self.tracks)))
        for matrix, span in zip(maps, self.spans, strict=True):
            parts[:9, span], parts[9:, span] = matrix @ source[:, span], matrix[:3, 3:]
        points = parts[:3] + self.center_rows * parts[6:9]
        # The predicted row: with the seen one, squashing the image would shrink the noise too.
        points += self._rows(points, self._depths(points)) * parts[3:6]
        depths = self._depths(points)
        errors = on_planes(np.einsum("jin,jn->in", self.whiten, points), depths)
        return Fit(unknowns, points, parts[9:], depths, errors, errors[0] ** 2 + errors[1] ** 2)

    def cost(self, fit: Fit, slack: float = 1.0) -> float:
        cost = robust_cost(fit.squared_errors, slack)
        if self.measured is not None:
            gap = fit.unknowns.inverse_depths - self.measured.inverse
            cost += robust_cost(self.measured.information * gap**2)
        return cost

    def clustering(self, fit: Fit) -> Array:
        """[E]: how many matches count as one, by how alike the errors of nearby ones are."""
        errors = fit.errors * robust_weights(fit.squared_errors)
        x, y = np.floor(self.center_places / _CELL).astype(np.int64) % 64
        cells, ratios = 64 * y + x, []
        for span in self.spans:
            pooled = sum((np.bincount(cells[span], axis) ** 2).sum() for axis in errors[:, span])
            ratios.append(pooled / ((errors[:, span] ** 2).sum() + 1e-12))
        return np.maximum(ratios, 1)

    def linearise(self, fit: Fit, slack: float) -> System:
        poses, inverse_depths = fit.unknowns.poses, fit.unknowns.inverse_depths
        weights = robust_weights(fit.squared_errors, slack)
        root, (x, y, z) = np.sqrt(weights), fit.points
        # By the point's x, y and z; each is [2, N].
        dx, dy, dz = (self.whiten - self.normals[:, None] * fit.errors) * (root / fit.depths)
        rho, (tx, ty, tz) = inverse_depths[self.tracks], fit.by_depth
        by_depth, errors = dx * tx + dy * ty + dz * tz, fit.errors * root
        by_twist = np.array(
            [dx * rho, dy * rho, dz * rho, y * dz - z * dy, z * dx - x * dz, x * dy - y * dx]
        )

        steepness = by_depth[0] ** 2 + by_depth[1] ** 2
        slope = by_depth[0] * errors[0] + by_depth[1] * errors[1]
        information, depth_gradient = (
            np.bincount(self.tracks, values, len(inverse_depths)).astype(np.float64)
            for values in (steepness, slope)
        )
        if self.measured is not None:
            gap = inverse_depths - self.measured.inverse
            pull = self.measured.information * robust_weights(self.measured.information * gap**2)
            information, depth_gradient = information + pull, depth_gradient + pull * gap
        # A point pressed against infinity stays there.
        variance = ((inverse_depths > 0) | (depth_gradient < 0)) / (information * 1.000001 + 1e-9)
        redundancy = (2 - steepness / (information[self.tracks] + 1e-12)) * weights
        mixed = by_twist[:, 0] * by_depth[0] + by_twist[:, 1] * by_depth[1]
        rows = self._rows(fit.points, fit.depths)
        shares = np.array([np.ones_like(z), rows, self.center_rows])[:, None]

        size = 12 * len(poses) + 6
        matrix, coupling = np.zeros((size, size)), np.zeros((len(inverse_depths), size))
        gradient, noise = np.zeros(size), np.zeros(len(poses))
        for edge, (span, adjoint) in enumerate(zip(self.spans, _adjoints(poses), strict=True)):
            columns, tracks, share = self.columns[edge], self.tracks[span], shares[..., span]
            jacobian = (share[:, :, None] * by_twist[..., span]).reshape(18, -1)
            jacobian[12:] = adjoint.T @ jacobian[12:]
            matrix[columns[:, None], columns] += jacobian @ jacobian.T
            residuals = errors[:, span].ravel()
            gradient[columns] += jacobian @ residuals
            own, shutter, center = share * mixed[:, span]
            coupling[tracks, columns[0] : columns[0] + 6] = own.T
            coupling[tracks, columns[6] : columns[6] + 6] = shutter.T
            coupling[tracks, -6:] += center.T @ adjoint
            noise[edge] = (residuals @ residuals + 5) / max(redundancy[span].sum() - 5, 1)
        if self.measured is None:
            # Hold the scale: the mean inverse depth, weighted by how well each is known.
            growth = np.zeros(size)
            growth.reshape(-1, 6)[: len(poses), :3] = poses[:, :, 3]
            gauge = matrix @ growth
            matrix += np.outer(gauge, gauge) / (growth @ gauge + 1e-12)
        scaled = coupling * np.sqrt(variance)[:, None]
        matrix -= scaled.T @ scaled
        gradient -= (variance * depth_gradient) @ coupling
        return System(matrix, gradient, coupling.T, information, depth_gradient, variance, noise)

    def _depths(self, points: Array) -> Array:
        return np.maximum(np.einsum("jn,jn->n", self.normals, points), MIN_DEPTH)

    def _rows(self, points: Array, depths: Array) -> Array:
        return np.clip(np.einsum("jn,jn->n", self.to_row, points) / depths, -_MAX_ROW, _MAX_ROW)


def _adjoints(poses: Array) -> Array:
    """[E, 6, 6]: they turn a twist of the centre's frame into one of the neighbour's."""
    adjoints = np.zeros((len(poses), 6, 6))
    adjoints[:, :3, :3] = adjoints[:, 3:, 3:] = poses[:, :, :3]
    adjoints[:, :3, 3:] = cross_matrices(poses[:, :, 3]) @ poses[:, :, :3]
    return adjoints
