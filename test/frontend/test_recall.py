from dataclasses import replace

import numpy as np
import pytest
from support import needs_kornia

from mvloma_ros.core.errors import InputError
from mvloma_ros.core.estimate import Scale, Status
from mvloma_ros.core.settings import Settings
from mvloma_ros.frontend.pipeline import FrontEnd
from mvloma_ros.frontend.solver import StarSolver


def snapshots_of(frames, **settings):
    front_end = FrontEnd(StarSolver(Settings(keyframe_motion=0, window=2, **settings)))
    return front_end, [front_end.snapshot(star) for star in front_end.stars(frames)]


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
        np.abs(
            second.keyframe.keypoints[edge.matches.neighbor_indices] - edge.matches.neighbor_pixels
        ).max()
        <= 6
    )


def test_depths_that_do_not_fit_give_no_scale(frames):
    matcher, (first, second, _) = snapshots_of(frames[:6:2], model="mvloma-xs")
    depths = np.full_like(first.keyframe.inverse_depths, np.nan)
    depths[0] = 1
    center = replace(first, keyframe=replace(first.keyframe, inverse_depths=depths))
    (edge,) = matcher.match(center, [second]).edges
    assert edge.estimate.scale is Scale.UNIT
    assert np.linalg.norm(edge.estimate.neighbor_from_center.translation) == pytest.approx(1)


def test_triangulated_depths_give_a_scale_but_vouch_for_no_pose(frames, poses):
    plain = [replace(frame, depth=None) for frame in frames[:9:2]]
    again = replace(plain[2], stamp_ns=plain[-1].stamp_ns + 10**8)
    matcher, snapshots = snapshots_of([*plain, again], model="mvloma-xs")
    known = snapshots[2].keyframe
    center = replace(snapshots[2], keyframe=replace(known, inverse_depths=known.inverse_depths / 3))
    moved, still = matcher.match(center, [snapshots[0], snapshots[-1]]).edges
    (unscaled,) = matcher.match(snapshots[2], [snapshots[0]]).edges
    assert (moved.estimate.status, moved.estimate.scale) == (Status.OK, Scale.STAR)
    np.testing.assert_allclose(
        moved.estimate.neighbor_from_center.translation,
        3 * unscaled.estimate.neighbor_from_center.translation,
        atol=0.02,
    )
    assert still.estimate.status is Status.ROTATION_ONLY


def test_suggested_keyframes_take_half_the_window_within_the_memory_bound(tour):
    front_end = FrontEnd(
        StarSolver(Settings(model="mvloma-xs", keyframe_motion=0, feature_memory=8))
    )
    snapshots = [front_end.snapshot(star) for star in front_end.stars(tour.frames[:11])]
    assert 2**20 < front_end.recall.cached_bytes <= 8 * 2**20

    def neighbors(number):
        return [edge.neighbor.id for edge in front_end.process(tour.frames[number]).edges]

    front_end.suggest(snapshots[:6])
    first = neighbors(11)
    assert (first[:2], first[-1], len(first), 1 in first) == ([10, 9], 0, 7, False)
    assert neighbors(12)[-2:] == [1, 0]  # each star works one more back into the cache
    neighbors(13)
    assert neighbors(14) == list(range(13, 6, -1))  # nobody has suggested them since


def test_a_damaged_suggestion_costs_one_frame(frames):
    front_end = FrontEnd(StarSolver(Settings(model="mvloma-xs", keyframe_motion=0)))
    first, *_ = [front_end.snapshot(star) for star in front_end.stars(frames[:3])]
    front_end.suggest([replace(first, jpeg=first.jpeg[:9])])
    with pytest.raises(InputError):
        front_end.process(frames[3])
    assert len(front_end.process(frames[4]).edges) == 3
