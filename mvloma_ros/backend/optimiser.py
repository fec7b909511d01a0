"""The calls into GTSAM: a robust pose graph over Sim(3), with the scale held where it is metric."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import gtsam
import numpy as np

from mvloma_ros.core.map import Link, Node
from mvloma_ros.core.pose import Pose
from mvloma_ros.core.published import Key

_KNEE = 3.0
"""The error, in sigmas, at which a link's weight is halved."""
_FIRM, _LOOSE = 1e6, 1e-6
# Holding a pose with its scale free only picks the frame, so any weight does. GTSAM 4.3a1 takes a
# variable for singular if its last pivot is 4096 times less than the one before, and then gives up.
_GAUGE = 1e3
_HOLD_ALL, _HOLD_POSE, _HOLD_SCALE = (
    gtsam.noiseModel.Diagonal.Sigmas(1 / np.repeat(weights, (6, 1)))
    for weights in ((_FIRM, _FIRM), (_GAUGE, _LOOSE), (_LOOSE, _FIRM))
)


class Constraint:
    """A link, made ready for GTSAM once."""

    def __init__(self, link: Link) -> None:
        self.link, pose = link, link.neighbor_from_center
        # GTSAM maps p to s (R p + t). Its errors are (rotation, translation, log s), on the right.
        self.measured = gtsam.Similarity3(gtsam.Rot3(pose.rotation), pose.translation, link.ratio)
        to_tangent = np.zeros((7, 7))
        to_tangent[:3, 3:6] = to_tangent[3:6, :3] = pose.rotation.T
        to_tangent[3:, 6] = *(pose.rotation.T @ pose.translation), 1
        self.noise = gtsam.noiseModel.Gaussian.Covariance(
            to_tangent @ link.covariance @ to_tangent.T
        )
        self.robust = gtsam.noiseModel.Robust.Create(
            gtsam.noiseModel.mEstimator.Cauchy.Create(_KNEE), self.noise
        )


def optimised(
    nodes: Mapping[Key, Node],
    free: Collection[Key],
    constraints: Iterable[Constraint],
    firm: Collection[Constraint] = (),
) -> dict[Key, Node]:
    """New places for the `free` nodes, of one part. The others that `constraints` name are held.

    The `firm` constraints are not down-weighted, however far off they start.
    """
    graph, values = gtsam.NonlinearFactorGraph(), gtsam.Values()
    numbers = {key: number for number, key in enumerate(free)}
    for constraint in constraints:
        ends = (constraint.link.neighbor, constraint.link.center)
        first, second = (numbers.setdefault(key, len(numbers)) for key in ends)
        noise = constraint.noise if constraint in firm else constraint.robust
        graph.add(gtsam.BetweenFactorSimilarity3(first, second, constraint.measured, noise))
    holds = {key: _HOLD_SCALE for key in free if nodes[key].metric}
    if len(numbers) == len(free):
        # Nothing else fixes the frame. The very first keyframe has no star, and so no unit.
        oldest, next_oldest, *_ = free
        holds = holds or {next_oldest: _HOLD_SCALE}
        holds[oldest] = _HOLD_ALL if oldest in holds else _HOLD_POSE
    for key, number in numbers.items():
        start = _similarity(nodes[key])
        values.insert(number, start)
        if hold := holds.get(key) if number < len(free) else _HOLD_ALL:
            graph.addPriorSimilarity3(number, start, hold)
    settings = gtsam.LevenbergMarquardtParams()
    settings.setRelativeErrorTol(1e-4)
    settings.setMaxIterations(30)
    found = gtsam.LevenbergMarquardtOptimizer(graph, values, settings).optimize()
    return {key: _placed(nodes[key], found.atSimilarity3(numbers[key])) for key in free}


def _similarity(node: Node) -> Any:
    pose = node.part_from_camera
    return gtsam.Similarity3(gtsam.Rot3(pose.rotation), pose.translation / node.unit, node.unit)


def _placed(node: Node, similarity: Any) -> Node:
    unit = similarity.scale()
    # Through a quaternion, or rounding would build up along the chain of keyframes.
    pose = Pose.from_quat_xyzw(
        similarity.rotation().toQuaternion().coeffs(), similarity.translation() * unit
    )
    return replace(node, part_from_camera=pose, unit=1.0 if node.metric else unit)
