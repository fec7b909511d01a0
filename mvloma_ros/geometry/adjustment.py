"""Bundle adjustment of a star: poses, rolling shutters, and an inverse depth for each track."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mvloma_ros.core.pose import Array, Pose, cross_matrices
from mvloma_ros.geometry.observations import Observations
from mvloma_ros.geometry.reprojection import Depths, Problem, System, Unknowns
from mvloma_ros.geometry.shutter import ShutterPrior

_MAX_STEPS = 12
_EASING = 4.0
"""The loss starts wide, and narrows by this factor at each step."""
_SETTLED = 1.0
"""The fall in cost, for each edge, that is worth no further step."""
# Set so that the 95% region holds about that share of errors on rendered scenes.
_INFLATION = 2.0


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
    """The spread of the shutters' turns, in radians over a focal length of rows."""


def adjust(
    edges: Sequence[Observations],
    poses: Sequence[Pose],
    inverse_depths: Array,
    measured: Depths | None = None,
) -> Adjustment:
    """Levenberg-Marquardt. Without `measured` depths, the scale stays about what it was."""
    problem = Problem(edges, measured)
    matrices = np.array([np.column_stack([pose.rotation, pose.translation]) for pose in poses])
    fit = problem.evaluate(Unknowns(matrices, np.zeros((len(edges) + 1, 6)), inverse_depths))
    placed = inverse_depths[inverse_depths > 0]
    prior = ShutterPrior.initial(len(edges) + 1, float(np.median(placed)) if len(placed) else 1)
    slack = max(_EASING, 2 * float(np.median(fit.squared_errors)))
    system, damping = problem.linearise(fit, slack), 1e-6
    for _ in range(_MAX_STEPS):
        trial = problem.evaluate(_stepped(fit.unknowns, system, prior, damping))
        before, after = (
            problem.cost(f, slack) + prior.cost(f.unknowns.shutters) for f in (fit, trial)
        )
        settled = slack == 1 and abs(before - after) < _SETTLED * len(edges)
        fit, damping = (trial, damping / 10) if after < before else (fit, max(damping * 30, 1e-3))
        if after < before or slack > 1:
            slack = max(1, slack / _EASING)
            system = problem.linearise(fit, slack)
            prior = prior.updated(system, fit.unknowns.shutters)
        if settled or damping > 10:
            break
    found = fit.unknowns
    noise = system.noise * problem.clustering(fit) * _INFLATION
    covariances = _covariances(system, prior, found.poses, noise)
    parts = zip(found.poses, problem.spans, covariances, strict=True)
    return Adjustment(
        [
            EdgeFit(Pose(m[:, :3], m[:, 3]), fit.squared_errors[span], c, prior.strained)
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


def _stepped(unknowns: Unknowns, system: System, prior: ShutterPrior, damping: float) -> Unknowns:
    information, gradient = prior.information(prior.likely), system.gradient.copy()
    diagonal = damping * system.matrix.diagonal() + 1e-6
    diagonal[-len(information) :] += information
    gradient[-len(information) :] += information * unknowns.shutters.ravel()
    step = -np.linalg.solve(system.matrix + np.diag(diagonal), gradient).astype(np.float64)
    return unknowns.moved(step, system.depth_step(step) / (1 + damping))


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
