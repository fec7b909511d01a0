from dataclasses import replace

import numpy as np
import pytest
from support import needs_kornia

from mvloma_ros.core.estimate import Scale, Status
from mvloma_ros.core.settings import Settings
from mvloma_ros.evaluation.slam import LocalMatcher
from mvloma_ros.frontend.pipeline import FrontEnd
from mvloma_ros.frontend.recall import Recall
from mvloma_ros.frontend.solver import StarSolver


def snapshots_of(frames, **settings):
    front_end = FrontEnd(StarSolver(Settings(keyframe_motion=0, window=2, **settings)))
    recall = Recall(front_end)
    return LocalMatcher(recall), [recall.snapshot(star) for star in front_end.stars(frames)]


def test_the_descriptor_tells_near_places_from_far_ones(tour):
    _, snapshots = snapshots_of(tour.frames[::2], model="mvloma-xs")
    descriptors = np.array([snapshot.descriptor for snapshot in snapshots])
    np.testing.assert_allclose(np.linalg.norm(descriptors, axis=1), 1, atol=1e-5)
    likest = (descriptors @ descriptors.T - np.eye(len(descriptors))).argmax(1)
    assert np.abs(likest - np.arange(len(likest))).max() <= 2


@pytest.mark.parametrize(
    "model", ["mvloma-s", pytest.param("xfeat-lighterglue", marks=needs_kornia)]
)
def test_snapshots_match_again_with_their_own_keypoints(request, frames, poses, model):
    folder = "" if model == "mvloma-s" else str(request.getfixturevalue("public_weights"))
    matcher, (first, second, _) = snapshots_of(frames[:6:2], model=model, weights_folder=folder)
    (edge,) = matcher.match(first, [second]).edges
    truth = poses[2].inverse() @ poses[0]
    assert (edge.estimate.status, edge.estimate.scale) == (Status.OK, Scale.METRIC)
    assert np.linalg.norm(
        edge.estimate.neighbor_from_center.translation - truth.translation
    ) < 0.05 * np.linalg.norm(truth.translation)
    assert (
        np.abs(second.keyframe.keypoints[edge.neighbor_indices] - edge.neighbor_pixels).max() <= 6
    )


def test_depths_that_do_not_fit_give_no_scale(frames):
    matcher, (first, second, _) = snapshots_of(frames[:6:2], model="mvloma-xs")
    depths = np.full_like(first.keyframe.inverse_depths, np.nan)
    depths[0] = 1
    center = replace(first, keyframe=replace(first.keyframe, inverse_depths=depths))
    (edge,) = matcher.match(center, [second]).edges
    assert edge.estimate.scale is Scale.UNIT
    assert np.linalg.norm(edge.estimate.neighbor_from_center.translation) == pytest.approx(1)
