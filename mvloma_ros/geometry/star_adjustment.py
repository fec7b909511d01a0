"""Bundle adjustment of a star: poses, rolling shutters, and an inverse depth for each track."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mvloma_ros.core.camera import LENS_TERMS
from mvloma_ros.core.pose import Array, Pose, cross_matrices
from mvloma_ros.geometry.normal_equations import HELD, Depths, Problem, System
from mvloma_ros.geometry.observations import Observations
from mvloma_ros.geometry.reprojection import Fit, Measurements, Unknowns
from mvloma_ros.geometry.robust import robust_weights
from mvloma_ros.geometry.shutter import ShutterPrior

_MAX_STEPS = 12
"""It bounds a hard star's time. Most end far sooner."""
_EASING = 4.0
"""The loss starts wide, and narrows by this factor at each step."""
_SETTLED = 1.0
"""The fall in cost, for each edge, that is worth no further step."""
# Set so that the 95% region holds about that share of errors on rendered scenes.
_INFLATION = 2.0
_CELL = 0.1
"""In focal lengths. Errors within one cell of this size are tested for being alike."""


@dataclass(frozen=True)
class EdgeFit:
    pose: Pose
    """Between the two cameras as they exposed the rows of their optical axes."""
    squared_errors: Array
    """[M] in sigmas squared."""
    covariance: Array
    """[6, 6] of (dt, dtheta), where t + dt and exp(dtheta) R are the truth."""
    strained: bool
    """Whether it took an implausible shutter to get there."""


@dataclass(frozen=True)
class Adjustment:
    edges: list[EdgeFit]
    depths: Depths
    cost: float
    shutter: float
    """The spread of the shutters' rotations, in radians over a focal length of rows."""


def adjust(
    edges: Sequence[Observations],
    poses: Sequence[Pose],
    inverse_depths: Array,
    measured: Depths | None = None,
) -> Adjustment:
    """Levenberg-Marquardt. Without `measured` depths, the scale stays about what it was."""
    problem, views = _StarProblem(edges, measured), len(edges) + 1
    matrices = np.array([pose.matrix for pose in (*poses, Pose.identity())])
    at_rest = np.zeros((views, 6)), np.zeros((views, LENS_TERMS))
    fit = problem.model.evaluate(Unknowns(matrices, *at_rest, inverse_depths))
    placed = inverse_depths[inverse_depths > 0]
    prior = ShutterPrior.initial(len(edges) + 1, float(np.median(placed)) if len(placed) else 1)
    slack = max(_EASING, 2 * float(np.median(problem.model.in_order(fit.squared_errors))))
    system, damping = problem.linearise(fit, slack), 1e-6
    for _ in range(_MAX_STEPS):
        trial = problem.model.evaluate(problem.stepped(fit.unknowns, system, prior, damping))
        before, after = (
            problem.cost(f, slack) + prior.cost(f.unknowns.shutters) for f in (fit, trial)
        )
        settled = slack == 1 and abs(before - after) < _SETTLED * len(edges)
        fit, damping = (trial, damping / 10) if after < before else (fit, max(damping * 30, 1e-3))
        if after < before or slack > 1:
            slack = max(1, slack / _EASING)
            system = problem.linearise(fit, slack)
            prior = prior.updated(system.matrix, system.gradient, fit.unknowns.shutters)
        if settled or damping > 10:
            break
    found, squared_errors = fit.unknowns, problem.model.in_order(fit.squared_errors)
    noise = problem.noise(fit, system, slack) * problem.clustering(fit) * _INFLATION
    covariances = _covariances(system, prior, found.poses[:-1], noise)
    parts = zip(found.poses[:-1], problem.spans, covariances, strict=True)
    return Adjustment(
        [
            EdgeFit(Pose.from_matrix(m), squared_errors[span], c, prior.strained)
            for m, span, c in parts
        ],
        Depths(found.inverse_depths, system.depth_information),
        problem.cost(fit) + prior.cost(found.shutters),
        prior.likely,
    )


def adjust_alone(edge: Observations, pose: Pose) -> EdgeFit:
    """Two views: the pose that best fits this edge, with each point free along its ray."""
    inverse_depths = np.zeros(edge.tracks.max() + 1)
    inverse_depths[edge.tracks] = edge.triangulate(pose)[0].clip(min=0)
    return adjust([edge], [pose], inverse_depths).edges[0]


class _StarProblem(Problem):
    """The centre is the last view, and the world. The unknowns are E poses, then E + 1 shutters."""

    def __init__(self, edges: Sequence[Observations], measured: Depths | None) -> None:
        count, sizes = len(edges), [len(edge) for edge in edges]
        self.spans = [slice(end - n, end) for n, end in zip(sizes, np.cumsum(sizes), strict=True)]
        self._places = np.concatenate([edge.center_places for edge in edges]).T
        self._columns_of_views = columns = np.full((count + 1, 12 + LENS_TERMS), HELD)
        columns[:-1, :6] = np.arange(6 * count).reshape(-1, 6)
        columns[:, 6:12] = 6 * count + np.arange(6 * count + 6).reshape(-1, 6)
        given = Measurements(
            hosts=np.full(sum(sizes), count),
            targets=np.repeat(np.arange(count), sizes),
            landmarks=np.concatenate([edge.tracks for edge in edges]),
            rays=np.concatenate([edge.center for edge in edges]),
            host_rows=self._places[1],
            normals=np.concatenate([edge.normals for edge in edges]),
            whiten=np.concatenate([edge.whiten for edge in edges]),
            to_row=np.concatenate([edge.to_row for edge in edges]),
        )
        super().__init__(given, columns, measured)

    def linearise(self, fit: Fit, slack: float, depth_damping: Array | float = 1e-9) -> System:
        """Without measured depths it holds the scale: the weighted mean of the inverse depths."""
        system, translations = super().linearise(fit, slack), fit.unknowns.poses[:-1, :, 3]
        if self.measured is not None:
            return system
        growth = np.zeros(self.size)
        growth.reshape(-1, 6)[: len(translations), :3] = translations
        through_depths = (system.depth_variance * (system.coupling @ growth)) @ system.coupling
        gauge = system.matrix @ growth + through_depths
        held = np.outer(gauge, gauge) / (growth @ gauge + 1e-12)
        return replace(system, matrix=system.matrix + held)

    def stepped(
        self, unknowns: Unknowns, system: System, prior: ShutterPrior, damping: float
    ) -> Unknowns:
        information, gradient = prior.information(prior.likely), system.gradient.copy()
        diagonal = damping * system.matrix.diagonal() + 1e-6
        diagonal[-len(information) :] += information
        gradient[-len(information) :] += information * unknowns.shutters.ravel()
        step = -np.linalg.solve(system.matrix + np.diag(diagonal), gradient).astype(np.float64)
        by_view = np.append(step, 0)[self._columns_of_views]
        return unknowns.moved(by_view, system.depth_step(step) / (1 + damping))

    def noise(self, fit: Fit, system: System, slack: float) -> Array:
        """[E]: each edge's variance, as a multiple of what its sigmas claim."""
        weights, model = robust_weights(fit.squared_errors, slack), self.model
        leverage = system.steepness / (system.depth_information[model.landmarks] + 1e-12)
        squares, redundancy = (
            np.bincount(model.targets, (values * weights * model.real).sum(1), len(self.spans))
            for values in (fit.squared_errors, 2 - leverage)
        )
        return (squares + 5) / np.maximum(redundancy - 5, 1)

    def clustering(self, fit: Fit) -> Array:
        """[E]: how many matches count as one, by how alike the errors of nearby ones are."""
        errors = self.model.in_order(fit.errors * robust_weights(fit.squared_errors))
        x, y = np.floor(self._places / _CELL).astype(np.int64) % 64
        cells, ratios = 64 * y + x, []
        for span in self.spans:
            pooled = sum((np.bincount(cells[span], axis) ** 2).sum() for axis in errors[:, span])
            ratios.append(pooled / ((errors[:, span] ** 2).sum() + 1e-12))
        return np.maximum(ratios, 1)


def _covariances(system: System, prior: ShutterPrior, poses: Array, noise: Array) -> Array:
    edges = np.arange(len(poses))
    diagonal = np.concatenate([np.zeros(6 * len(poses)), prior.information(prior.cautious)])
    joint = np.linalg.inv(system.matrix + np.diag(diagonal + 1e-6))
    of_twists = joint.reshape(2 * len(poses) + 1, 6, -1, 6)[edges, :, edges]
    # A twist's rotation also swings the translation.
    from_twist = np.tile(np.eye(6), (len(poses), 1, 1))
    from_twist[:, :3, 3:] = -cross_matrices(poses[:, :, 3])
    blocks = from_twist @ of_twists @ from_twist.transpose(0, 2, 1)
    blocks = (blocks + blocks.transpose(0, 2, 1)) / 2
    return blocks * noise[:, None, None] + prior.pose_floor
