"""The checks of a camera's frames, the same for a recording and for live topics."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from mvloma_ros.doctor.calibration import GIVE_A_FILE, check_calibration
from mvloma_ros.doctor.findings import Finding, fault, ok, problem, refusal
from mvloma_ros.doctor.sample import Sample
from mvloma_ros.doctor.stamps import check_stamps
from mvloma_ros.errors import Drop, FrameError, InputError
from mvloma_ros.frame import Frame, Grey
from mvloma_ros.frontend.motion import MotionGauge
from mvloma_ros.io.pairing import TOLERANCE_NS
from mvloma_ros.io.recording import Recording

_FRAMES_READ = 200
# Cause -> the subject, and what its own message leaves unsaid.
_DROPS = {
    Drop.DAMAGED: ("images", "check what wrote them"),
    Drop.UNCALIBRATED: ("calibration", GIVE_A_FILE),
    Drop.WRONG_SIZE: ("size", ""),
}
_DARK, _BRIGHT = 25, 250
_PLAUSIBLE_METRES = 0.05, 200.0


def check_recording(open_it: Callable[[], Recording], depth: bool) -> Iterator[Finding]:
    """Only its start is read."""
    sample = Sample()
    try:
        recording = open_it()
        for entry in islice(recording, _FRAMES_READ):
            sample.add(entry)
        if not sample.entries:
            raise InputError("it has no images; record it again")
        read = len(sample.stamps_ns)
        yield ok("input", f"read the first {read} of {max(read, len(recording))} images")
    except (InputError, OSError) as error:
        yield refusal("input", error)
    yield from check_frames(sample, depth)


def check_frames(sample: Sample, depth: bool) -> Iterator[Finding]:
    if not sample.entries:
        return
    yield from check_stamps(sample)
    frames, errors, count = [], defaultdict(list), len(sample.entries)
    for entry in sample.entries:
        try:
            frames.append(entry.load())
        except InputError as error:
            errors[error.cause if isinstance(error, FrameError) else Drop.DAMAGED].append(error)
    for cause, found in errors.items():
        subject, advice = _DROPS.get(cause, ("images", ""))
        text = f"{len(found)} of {count} sampled images are dropped: {found[0]}"
        yield fault(subject, f"{text}; {advice}" if advice else text, 2 * len(frames) <= count)
    if not errors:
        yield ok("images", f"all {count} sampled images decode")
    if frames:
        yield check_calibration(frames[-1].camera)
        yield from _check_content(frames)
        if depth:
            yield _check_depth(frames)


def _check_content(frames: Sequence[Frame]) -> Iterator[Finding]:
    usable = [MotionGauge(0).is_keyframe(frame.image) for frame in frames]
    flaws = [_flaw(frame.image, good) for frame, good in zip(frames, usable, strict=True)]
    for flaw in dict.fromkeys(filter(None, flaws)):
        text = f"{flaws.count(flaw)} of {len(frames)} sampled images are {flaw}"
        yield fault("content", text, not any(usable))
    if not any(flaws):
        yield ok("content", "the images have corners to match")


def _flaw(image: Grey, has_corners: bool) -> str:
    if np.median(image) >= _BRIGHT:
        return "saturated; shorten the exposure, or lower the gain"
    if has_corners:
        return ""
    if image.mean() < _DARK:
        return "black; take off the lens cap, add light, or lengthen the exposure"
    return "blank; focus the lens, and point it at something with texture"


def _check_depth(frames: Sequence[Frame]) -> Finding:
    depths = [frame.depth[::4, ::4] for frame in frames if frame.depth is not None]
    paired = f"{len(depths)} of {len(frames)} sampled images have depth"
    if len(depths) < 0.75 * len(frames):
        return fault(
            "depth",
            f"{paired} within {TOLERANCE_NS / 1e6:.0f} ms, and the rest are monocular; "
            "make the driver synchronise the two streams, at one rate",
            len(depths) < 0.25 * len(frames),
        )
    metres = np.concatenate([depth[np.isfinite(depth) & (depth > 0)] for depth in depths])
    if not len(metres):
        return problem("depth", "it is all holes; bring the scene into the sensor's range")
    median = float(np.median(metres))
    if not _PLAUSIBLE_METRES[0] < median < _PLAUSIBLE_METRES[1]:
        fix = "send 16UC1 in millimetres or 32FC1 in metres, or correct a folder's depth_scale"
        return problem("depth", f"its median is {median:.3g} m; {fix}")
    return ok("depth", f"{paired}, with a median of {median:.2f} m")
