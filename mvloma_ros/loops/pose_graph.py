"""Spreading a loop's correction over its submap: a pose graph over Sim(3), solved by GTSAM.

Each keyframe's unit is its scene's depth (Strasdat et al., 2010). Links hold the present relative
poses, each as firmly as its edge was sure. There is no robust loss: the loop has been verified, and
such a loss would rather break one link than bend them all.
"""

from collections.abc import Mapping
from typing import Any

import gtsam
import numpy as np

from mvloma_ros.core.local_map import Placed, Similarity
from mvloma_ros.core.map import Link, Map
from mvloma_ros.core.pose import Pose

_HELD, _FREE = 1e-6, 1e6
"""Standard deviations."""
_MAX_STEPS, _SETTLED = 30, 1e-4
"""The second is the share of the cost that is worth no further step. Bundle adjustment follows."""


def closed(atlas: Map, number: int, there: Placed, links: Mapping[int, Link]) -> Map:
    """A copy in which keyframe `number` lies `there`, as seen from the keyframes of `links`."""
    center = atlas.keyframes[number]
    metric, numbers = center.submap in atlas.metric, list(atlas.submaps[center.submap])
    graph, values = gtsam.NonlinearFactorGraph(), gtsam.Values()
    starts = {
        n: _node(atlas.keyframes[n].world_from_camera, atlas.keyframes[n].depth) for n in numbers
    }
    for first, start in starts.items():
        values.insert(first, start)
        for second, link in atlas.links[first].items():
            if first < second:
                graph.add(_factor(first, second, start.between(starts[second]), link))
        if metric or first == numbers[0]:
            sigmas = np.repeat([_HELD if first == numbers[0] else _FREE, _HELD], (6, 1))
            graph.addPriorSimilarity3(first, start, gtsam.noiseModel.Diagonal.Sigmas(sigmas))
    scale = Similarity.between(center, there, metric).scale
    found = _node(there.world_from_camera, scale * center.depth)
    for other, link in links.items():
        graph.add(_factor(other, number, starts[other].between(found), link))

    # Step by step, since GTSAM keeps other threads from running during a call.
    optimiser = gtsam.LevenbergMarquardtOptimizer(graph, values)
    for _ in range(_MAX_STEPS):
        before = optimiser.error()
        optimiser.iterate()
        if before - optimiser.error() < _SETTLED * before:
            break
    result, values = atlas.copy(), optimiser.values()
    for each in numbers:
        old, node = atlas.keyframes[each], values.atSimilarity3(each)
        depth = old.depth if metric else node.scale()
        pose = Pose(node.rotation().matrix(), node.translation() * node.scale())
        new = Placed(old.key, old.stamp_ns, old.camera, pose, np.empty(0, np.float32), depth)
        result.keyframes[each] = old.moved(Similarity.between(old, new))
    return result


def _node(pose: Pose, unit: float) -> Any:
    """GTSAM maps p to s (R p + t)."""
    return gtsam.Similarity3(gtsam.Rot3(pose.rotation), pose.translation / unit, unit)


def _factor(first: int, second: int, measured: Any, link: Link) -> Any:
    sigmas = np.array([link.rotation] * 3 + [link.translation] * 3 + [link.scale])
    noise = gtsam.noiseModel.Diagonal.Sigmas(sigmas)
    return gtsam.BetweenFactorSimilarity3(first, second, measured, noise)
