"""The tracker on rendered video, beside a map that knows the truth."""

from dataclasses import replace
from itertools import groupby, pairwise

import cv2
import numpy as np
import pytest

from benchmarks.room import BASE_FROM_CAMERA, CAMERA, Drive, draw, eased, lap, on_floor, panel, room
from benchmarks.synthetic import Site, circle
from mvloma_ros.core.errors import FrameError
from mvloma_ros.core.local_map import LocalMap, Placed
from mvloma_ros.core.mount import Mount
from mvloma_ros.core.pose import Pose
from mvloma_ros.core.settings import OdometrySettings, SlamSettings
from mvloma_ros.core.star import Key
from mvloma_ros.system import Slam
from mvloma_ros.tracking.fix import State
from mvloma_ros.tracking.tracker import Tracker

ROOM = room(1)
DRIVE = Drive(lap(np.r_[np.zeros(10), 0.12 * eased(70), np.full(20, 0.12)]))
MOUNT = Mount("base_link", BASE_FROM_CAMERA.inverse(), BASE_FROM_CAMERA)


@pytest.fixture(scope="module")
def video():
    return list(DRIVE.frames(ROOM))


def local_map(drive, number, frame, moved=None, unit=None):
    """Without a `unit` it is in metres. One camera's first keyframe has no landmarks."""
    pose = drive.bases[number] @ BASE_FROM_CAMERA
    pixels = cv2.goodFeaturesToTrack(frame.image, 200, 0.01, 12).reshape(-1, 2)
    pixels = pixels[: 0 if unit and not number else None]
    x, y = pixels.astype(int).T
    points = CAMERA.rays(pixels) * draw(ROOM, pose)[1][y, x, None] / (unit or 1)
    pose = ((moved or Pose.identity()) @ pose).scaled(1 / (unit or 1))
    placed = Placed(Key(0, number), frame.stamp_ns, CAMERA, pose, np.empty(0, np.float32), 1.0)
    ids = np.arange(len(pixels))
    return LocalMap(int(bool(moved)), not unit, CAMERA, [placed], ids, pose.apply(points), pixels)


def follow(frames, answer=None, delay=0, drive=DRIVE, wheels=None, **settings):
    """The fixes, and the numbers of the frames that it asked for."""
    tracker, fixes, asked, due, known = Tracker(OdometrySettings(**settings)), [], [], {}, []
    tracker.base.mount = MOUNT
    for number, frame in enumerate(frames):
        if wheels:
            tracker.base.wheels.add(frame.stamp_ns, wheels[number])
        fixes.append(tracker.track(frame))
        if tracker.request().since_ns == frame.stamp_ns:
            asked.append(number)
            due[number + delay] = answer and answer(drive, number, frame)
        if local := due.pop(number, None):
            known = [*local.keyframes, *known]
            fixes[-1] = tracker.take_up(replace(local, keyframes=known)) or fixes[-1]
    return fixes, asked


def errors(fixes, drive=DRIVE):
    """The largest, in metres and in degrees."""
    pairs = [
        (fix.pose, drive.bases[0].inverse() @ b) for fix, b in zip(fixes, drive.bases, strict=False)
    ]
    return tuple(
        max(how(*pair) for pair in pairs) for how in (Pose.distance_to, Pose.rotation_angle_to)
    )


def states(fixes):
    return [state for state, _ in groupby(fix.state for fix in fixes)]


def blind(frames, numbers):
    return [replace(f, image=0 * f.image) if n in numbers else f for n, f in enumerate(frames)]


def test_with_depth_every_frame_has_a_pose_and_the_present_speed(video):
    fixes, asked = follow(video)
    assert states(fixes) == [State.TRACKING]
    assert np.less(errors(fixes), (0.01, 0.2)).all()
    steps = [(a.inverse() @ b).vector * DRIVE.rate for a, b in pairwise(DRIVE.bases)]
    np.testing.assert_allclose([fix.twist for fix in fixes[1:]], steps, atol=0.04)
    assert max(np.abs(fixes[n].twist).max() for n in (9, 99)) < 0.002
    assert asked[0] == 0
    assert 10 < asked[1] < asked[-1] < 80


def test_covariances_are_positive_and_grow_with_the_way_and_not_at_rest(video):
    fixes, _ = follow(video)
    for matrices in [f.covariance for f in fixes], [f.twist_covariance for f in fixes[1:]]:
        assert (np.linalg.eigvalsh(matrices) > 0).all()
    early, stopped, last = (np.trace(fixes[n].covariance) for n in (9, 85, 99))
    assert 10 * early < stopped == pytest.approx(last, rel=0.05)
    steps = [(a.inverse() @ b).vector * DRIVE.rate for a, b in pairwise(DRIVE.bases)]
    gaps = [
        (f.twist - step) / f.twist_covariance.diagonal() ** 0.5
        for f, step in zip(fixes[1:], steps, strict=True)
    ]
    assert np.abs(gaps).max() < 3


@pytest.mark.parametrize("delay", [0, 12])
def test_a_late_keyframe_and_a_loop_move_the_map_and_not_the_odometry(video, delay):
    loop = on_floor(0.8, -0.3, 15)

    def answer(drive, number, frame):
        return local_map(drive, number, frame, loop if number > 40 else None)

    fixes, _ = follow(video, answer, delay)
    assert np.less(errors(fixes), (0.01, 0.2)).all()
    assert fixes[30].map_pose.distance_to(DRIVE.bases[30]) < 0.01
    assert fixes[-1].map_pose.distance_to(loop @ DRIVE.bases[-1]) < 0.01


def test_small_drift_is_taken_out_while_driving_and_never_at_rest(video):
    def answer(drive, number, frame):
        return replace(
            local_map(drive, number, frame, on_floor(0.05 * bool(number), 0, 0)), revision=0
        )

    fixes, _ = follow(video, answer)
    shifted = DRIVE.bases[0].inverse() @ on_floor(0.05, 0, 0) @ DRIVE.bases[-1]
    assert fixes[-1].pose.distance_to(shifted) < 0.01
    for (a, b), (c, d) in zip(pairwise(fixes), pairwise(DRIVE.bases), strict=True):
        assert a.pose.distance_to(b.pose) < 1.7 * c.distance_to(d) + 0.002


@pytest.mark.parametrize("delay", [0, 8])
def test_one_camera_claims_no_travel_until_the_map_gives_depths(video, delay):
    mono = [replace(frame, depth=None) for frame in video]
    fixes, _ = follow(mono, lambda *given: local_map(*given, unit=4.0), delay)
    assert states(fixes) == [State.TRACKING, State.WEAK, State.TRACKING]
    assert not any(fix.metric for fix in fixes)
    first = (DRIVE.bases[0] @ BASE_FROM_CAMERA).translation
    for fix, base in zip(fixes, DRIVE.bases, strict=True):
        way = np.linalg.norm((base @ BASE_FROM_CAMERA).translation - first)
        assert (
            fix.covariance[0, 0] > 1e5 or abs(4 * np.linalg.norm(fix.pose.translation) - way) < 0.03
        )


def test_black_frames_are_lost_at_once_and_odometry_is_usable_again(video):
    fixes, _ = follow(blind(video, range(15, 65)))
    assert [fixes[n].state for n in (14, 15, 64, 67)] == [
        State.TRACKING,
        State.LOST,
        State.LOST,
        State.TRACKING,
    ]
    assert fixes[40].covariance[0, 0] > 1e5
    assert fixes[40].twist_covariance[0, 0] > 1e5
    assert np.trace(fixes[70].covariance) < 1e-3
    assert max(a.pose.distance_to(b.pose) for a, b in pairwise(fixes)) < 0.02


def test_a_few_bad_frames_cost_nothing(video):
    fixes, _ = follow(blind(video, (40, 41, 42)))
    assert states(fixes) == [State.TRACKING, State.LOST, State.TRACKING]
    assert np.less(errors(fixes), (0.01, 0.3)).all()


def test_wheels_bridge_a_blind_stretch_and_their_reset_is_no_motion(video):
    wheels = [on_floor(5 * (n < 25), 2, 70) @ base for n, base in enumerate(DRIVE.bases)]
    fixes, _ = follow(blind(video, range(30, 70)), wheels=wheels)
    assert (fixes[50].state, fixes[50].known) == (State.LOST, True)
    assert fixes[50].twist_covariance[0, 0] < 0.01
    assert np.less(errors(fixes), (0.015, 0.4)).all()


def test_without_images_it_coasts_on_the_wheels_and_then_sees_again(video):
    tracker, fixes = Tracker(OdometrySettings()), []
    tracker.base.mount = MOUNT
    for number, (frame, base) in enumerate(zip(video, DRIVE.bases, strict=True)):
        tracker.base.wheels.add(frame.stamp_ns, base)
        fixes.append(tracker.coast() if 30 <= number < 45 else tracker.track(frame))
    assert (states(fixes), tracker.coast()) == ([State.TRACKING, State.LOST, State.TRACKING], None)
    assert np.less(errors(fixes), (0.015, 0.4)).all()


def test_wheels_make_one_cameras_odometry_metric_from_the_start(video):
    fixes, _ = follow([replace(frame, depth=None) for frame in video[:50]], wheels=DRIVE.bases)
    assert all(fix.metric and fix.known for fix in fixes[1:])
    assert np.less(errors(fixes), (0.001, 0.01)).all()


def test_a_camera_that_is_its_own_base_is_planar_too(video):
    tracker = Tracker(OdometrySettings(planar=True))
    first, *_, last = (tracker.track(frame).pose for frame in video[:50])
    ours, true = (
        a.inverse() @ b
        for a, b in ((first, last), [DRIVE.bases[n] @ BASE_FROM_CAMERA for n in (0, 49)])
    )
    np.testing.assert_allclose(ours.vector, true.vector, atol=0.005)


def test_once_depth_has_come_nothing_is_unscaled(video):
    gaps = [replace(f, depth=None) if 20 <= n < 70 else f for n, f in enumerate(video)]
    fixes, _ = follow(blind(gaps, range(20, 60)))
    assert all(fix.metric for fix in fixes)
    assert (fixes[68].known, fixes[75].known, fixes[75].state) == (False, True, State.TRACKING)


def test_planar_poses_stay_level_on_a_robot_that_rocks():
    rocking = [
        base @ Pose.from_vector([0, 0, 0, 0.02 * np.sin(n / 2), 0.02 * np.sin(n / 3), 0])
        for n, base in enumerate(DRIVE.bases[:60])
    ]
    fixes, _ = follow(Drive(rocking).frames(ROOM), planar=True)
    assert not np.array([[fix.pose.vector[2:5], fix.twist[2:5]] for fix in fixes]).round(9).any()
    assert np.less(errors(fixes), (0.015, 0.3)).all()


@pytest.mark.parametrize("depth", [True, False])
@pytest.mark.parametrize("share", [0.45, 1.2])
def test_a_parked_camera_stays_put_while_a_walker_or_a_lorry_passes(share, depth):
    base, view = DRIVE.bases[0], 0.8 * CAMERA.width / CAMERA.fx
    board = panel(share * view, 1, Pose.identity(), 5, texels=CAMERA.fx / 0.8)
    across = np.r_[[-9] * 5, np.tile(np.arange(-1, 1.1, 0.05), 2), [9] * 3] * (1 + share) * view / 2
    drive = Drive([base] * len(across), rate=10)

    def passing(number):
        return [
            replace(
                board,
                pose=base @ BASE_FROM_CAMERA @ Pose.from_vector([across[number], 0, 0.8, 0, 0, 0]),
            )
        ]

    fixes, asked = follow(drive.frames(ROOM, depth, passing))
    assert np.less(errors(fixes, drive), (0.02, 0.3)).all()
    hidden = {fix.state for fix, x in zip(fixes, across, strict=True) if abs(x) < 0.05 * view}
    assert hidden == {State.LOST if share > 1 else State.TRACKING}
    assert (fixes[-1].state, len(asked) <= 3) == (State.TRACKING, True)


def test_a_pattern_on_the_lens_does_not_prove_that_the_camera_stands_still(video):
    pattern = np.zeros((480, 640), np.uint8)
    for x, y in np.random.default_rng(0).integers((640, 480), size=(130, 2)).tolist():
        cv2.rectangle(pattern, (x, y), (x + 18, y + 18), 1, -1)
        cv2.rectangle(pattern, (x + 6, y + 6), (x + 12, y + 12), 255, -1)
    tracker = Tracker(OdometrySettings())
    for frame in video[:60]:
        fix = tracker.track(replace(frame, image=np.where(pattern > 0, pattern, frame.image)))
    true = (DRIVE.bases[0] @ BASE_FROM_CAMERA).distance_to(DRIVE.bases[59] @ BASE_FROM_CAMERA)
    right = abs(np.linalg.norm(fix.pose.translation) - true) < 0.03
    assert right or (fix.state is not State.TRACKING and not tracker.request().sure)


def test_a_large_image_and_a_masked_one_give_the_same_way(video):
    camera = replace(CAMERA, width=1920, height=1440, fx=1380, fy=1380, cx=959.5, cy=719.5)
    large = [replace(f, image=cv2.resize(f.image, (1920, 1440)), camera=camera) for f in video[:45]]
    assert np.less(errors(follow(large)[0]), (0.01, 0.2)).all()
    tracker, mask = Tracker(OdometrySettings()), np.ones((480, 640), np.uint8)
    tracker.base.mount, mask[200:] = MOUNT, 0
    bonnet = [replace(f, image=np.where(mask, f.image, video[0].image)) for f in video[:45]]
    assert np.less(errors([tracker.track(frame, mask) for frame in bonnet]), (0.02, 0.4)).all()


def test_a_late_frame_is_refused_and_a_jump_back_in_time_is_no_jump_in_space(video):
    tracker = Tracker(OdometrySettings())
    before = [tracker.track(frame) for frame in video[:50]][-1]
    with pytest.raises(FrameError, match="not later"):
        tracker.track(video[48])
    after = [tracker.track(frame) for frame in video[:5]]
    assert states(after) == [State.LOST, State.TRACKING]
    assert after[-1].pose.distance_to(before.pose) < 0.002


def test_an_unanswered_request_is_made_again_ever_less_often():
    parked = Drive([DRIVE.bases[0]] * 24, rate=1)
    assert follow(parked.frames(ROOM), drive=parked)[1] == [0, 4, 11]
    assert follow(parked.frames(ROOM), local_map, drive=parked)[1] == [0]


def test_without_images_it_gives_the_keyframes_poses_and_no_jump_at_a_loop():
    site = Site(circle(104, laps=1.04), metric=True)
    slam, fixes = Slam(site, SlamSettings()), []
    for number in range(104):
        slam.add(site.next_star(number))
        fixes.append(slam.tracker.fix)
    assert slam.back_end.closer.loops
    assert site.ate([(fix.stamp_ns, fix.pose) for fix in fixes]) < 0.03
    steps = [a.pose.distance_to(b.pose) for a, b in pairwise(fixes)]
    np.testing.assert_allclose(steps, site.poses[0].distance_to(site.poses[1]), rtol=0.1)
