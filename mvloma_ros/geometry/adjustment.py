"""Bundle adjustment of a star: a pose for each edge, and an inverse depth for each track.

With one unknown a track the Schur complement is a single matrix product, so a step on 3000
matches takes about a millisecond.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from mvloma_ros.geometry.observations import Observations
from mvloma_ros.geometry.pose import Array, Pose

# Errors, in sigmas squared, at which a match's weight is halved, and beyond which it has none.
_KNEE = 4.0
_CUTOFF = 64.0
_MAX_STEPS = 15


@dataclass(frozen=True)
class Depths:
    """Inverse depths along the centre's z axis, by keypoint index, and the information of each."""

    inverse: Array
    information: Array

    @classmethod
    def unknown(cls, count: int) -> "Depths":
        return cls(np.zeros(count), np.zeros(count))


@dataclass(frozen=True)
class Adjustment:
    poses: list[Pose]
    depths: Depths
    squared_errors: list[Array]
    """For each edge, [M] in sigmas squared."""
    covariances: list[Array]
    """For each edge, [6, 6] of (dt, dtheta), where t + dt and exp(dtheta) R are the truth."""
    cost: float


def robust_cost(squared_errors: Array) -> float:
    """Cauchy's loss, cut off. Near zero it is the sum of squares."""
    return float(_KNEE * np.log1p(np.minimum(squared_errors, _CUTOFF) / _KNEE).sum())


def robust_weights(squared_errors: Array) -> Array:
    return (squared_errors < _CUTOFF) / (1 + squared_errors / _KNEE)


def adjust(
    edges: Sequence[Observations],
    poses: Sequence[Pose],
    inverse_depths: Array,
    measured: Depths | None = None,
) -> Adjustment:
    """Levenberg-Marquardt. Without `measured` depths, the scale stays about what it was."""
    problem = _Problem(edges, measured)
    rotations = np.array([pose.rotation for pose in poses])
    translations = np.array([pose.translation for pose in poses])
    state = problem.evaluate(rotations, translations, inverse_depths)
    system, damping = problem.linearise(state), 1e-6
    for _ in range(_MAX_STEPS):
        motion, depth_step = system.solve(damping)
        trial = problem.evaluate(
            Rotation.from_rotvec(motion[:, 3:]).as_matrix() @ state.rotations,
            state.translations + motion[:, :3],
            (state.inverse_depths + depth_step).clip(min=0),
        )
        gain = state.cost - trial.cost
        if gain > 0:
            state, system, damping = trial, problem.linearise(trial), damping / 10
        else:
            damping = max(damping * 100, 1e-4)
        if abs(gain) < 0.1 * len(edges) or damping > 10:
            break
    return Adjustment(
        [Pose(*pose) for pose in zip(state.rotations, state.translations, strict=True)],
        Depths(state.inverse_depths, system.depth_block),
        [state.squared_errors[span] for span in problem.spans],
        system.covariances(),
        state.cost,
    )


def adjust_alone(edge: Observations, pose: Pose) -> Adjustment:
    """Two views: the pose that best fits this edge, with each point free along its ray."""
    inverse_depths = np.zeros(edge.tracks.max() + 1)
    inverse_depths[edge.tracks] = edge.triangulate(pose)[0].clip(min=0)
    return adjust([edge], [pose], inverse_depths)


@dataclass(frozen=True)
class _State:
    """Arrays of all N matches have N last, so that NumPy works on long rows."""

    rotations: Array
    translations: Array
    inverse_depths: Array
    turned: Array
    points: Array
    errors: Array
    squared_errors: Array
    cost: float


@dataclass(frozen=True)
class _System:
    """The normal equations of E poses and K inverse depths."""

    pose_block: Array
    """[6E, 6E]."""
    coupling: Array
    """[6E, K], with zeros for the depths that are held."""
    depth_block: Array
    """[K]: the diagonal."""
    pose_gradient: Array
    depth_gradient: Array
    noise: Array
    """[E]: each edge's variance, as a multiple of what its sigmas claim."""

    def _reduced(self, damping: float) -> tuple[Array, Array]:
        inverse = 1 / (self.depth_block * (1 + damping) + 1e-12)
        diagonal = np.diag(damping * self.pose_block.diagonal() + 1e-6)
        return self.pose_block + diagonal - (self.coupling * inverse) @ self.coupling.T, inverse

    def solve(self, damping: float) -> tuple[Array, Array]:
        reduced, inverse = self._reduced(damping)
        gradient = self.pose_gradient - self.coupling @ (inverse * self.depth_gradient)
        motion = -np.linalg.solve(reduced, gradient).astype(np.float64)
        return motion.reshape(-1, 6), -inverse * (self.depth_gradient + motion @ self.coupling)

    def covariances(self) -> list[Array]:
        joint = np.linalg.inv(self._reduced(1e-12)[0])
        blocks = (joint[6 * e : 6 * e + 6, 6 * e : 6 * e + 6] for e in range(len(self.noise)))
        return [(b + b.T) / 2 * noise for b, noise in zip(blocks, self.noise, strict=True)]


class _Problem:
    def __init__(self, edges: Sequence[Observations], measured: Depths | None) -> None:
        self.measured = measured
        self.counts = [len(edge) for edge in edges]
        ends = np.cumsum(self.counts)
        self.spans = [slice(end - n, end) for n, end in zip(self.counts, ends, strict=True)]
        self.tracks = np.concatenate([edge.tracks for edge in edges])
        self.center = np.concatenate([edge.center for edge in edges]).T.copy()
        self.seen = np.concatenate([edge.neighbor[:, :2] for edge in edges]).T.copy()
        self.whiten = np.concatenate([edge.whiten for edge in edges]).transpose(1, 2, 0).copy()

    def evaluate(self, rotations: Array, translations: Array, inverse_depths: Array) -> _State:
        turned = np.hstack(
            [r @ self.center[:, s] for r, s in zip(rotations, self.spans, strict=True)]
        )
        points = turned + np.repeat(translations.T, self.counts, 1) * inverse_depths[self.tracks]
        points[2] = np.maximum(points[2], 1e-6)
        gap = points[:2] / points[2] - self.seen
        errors = self.whiten[:, 0] * gap[0] + self.whiten[:, 1] * gap[1]
        squared = errors[0] ** 2 + errors[1] ** 2
        cost = robust_cost(squared)
        if self.measured is not None:
            cost += robust_cost(
                self.measured.information * (inverse_depths - self.measured.inverse) ** 2
            )
        return _State(
            rotations, translations, inverse_depths, turned, points, errors, squared, cost
        )

    def linearise(self, state: _State) -> _System:
        edges, tracks = len(self.spans), len(state.inverse_depths)
        weights = robust_weights(state.squared_errors)
        root = np.sqrt(weights)
        # By the point's x, y and z; each is [2, N].
        dx, dy = self.whiten.transpose(1, 0, 2) * (root / state.points[2])
        dz = -(dx * state.points[0] + dy * state.points[1]) / state.points[2]
        x, y, z = state.turned
        tx, ty, tz = np.repeat(state.translations.T, self.counts, 1)
        rho = state.inverse_depths[self.tracks]
        by_pose = np.stack(
            [dx * rho, dy * rho, dz * rho, y * dz - z * dy, z * dx - x * dz, x * dy - y * dx], 1
        )
        by_depth, errors = dx * tx + dy * ty + dz * tz, state.errors * root

        steepness = (by_depth**2).sum(0)
        depth_block = np.bincount(self.tracks, steepness, tracks).astype(np.float64)
        depth_gradient = np.bincount(self.tracks, (by_depth * errors).sum(0), tracks).astype(
            np.float64
        )
        if self.measured is not None:
            gap = state.inverse_depths - self.measured.inverse
            pull = self.measured.information * robust_weights(self.measured.information * gap**2)
            depth_block, depth_gradient = depth_block + pull, depth_gradient + pull * gap
        # A point pressed against infinity stays there.
        free = (state.inverse_depths > 0) | (depth_gradient < 0)
        mixed = (by_pose[0] * by_depth[0] + by_pose[1] * by_depth[1]) * free[self.tracks]
        redundancy = (2 - steepness / (depth_block[self.tracks] + 1e-12)) * weights

        pose_block, coupling = np.zeros((6 * edges, 6 * edges)), np.zeros((6 * edges, tracks))
        pose_gradient, noise = np.zeros(6 * edges), np.zeros(edges)
        for edge, span in enumerate(self.spans):
            rows, (u, v) = slice(6 * edge, 6 * edge + 6), by_pose[:, :, span]
            pose_block[rows, rows] = u @ u.T + v @ v.T
            pose_gradient[rows] = u @ errors[0, span] + v @ errors[1, span]
            coupling[rows, self.tracks[span]] = mixed[:, span]
            noise[edge] = ((errors[:, span] ** 2).sum() + 5) / max(redundancy[span].sum() - 5, 1)
        if self.measured is None:
            # Hold the scale: the mean inverse depth, weighted by how well each is known.
            growth = np.pad(state.translations, [(0, 0), (0, 3)]).ravel()
            gauge = pose_block @ growth
            pose_block += np.outer(gauge, gauge) / (growth @ gauge + 1e-12)
        return _System(
            pose_block, coupling, depth_block, pose_gradient, depth_gradient * free, noise
        )
