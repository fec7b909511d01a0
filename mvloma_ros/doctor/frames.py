"""A sample of a camera's frames goes through the front end, and its checks are reported."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from mvloma_ros.checks.calibration import GIVE_A_FILE
from mvloma_ros.checks.findings import Finding, Level, fault, ok, refusal
from mvloma_ros.checks.stamps import check_stamps
from mvloma_ros.core.errors import Drop, FrameError, InputError
from mvloma_ros.core.frame import Frame
from mvloma_ros.core.settings import Settings
from mvloma_ros.doctor.sample import Sample
from mvloma_ros.frontend.pipeline import FrontEnd
from mvloma_ros.frontend.solver import StarSolver
from mvloma_ros.io.recordings.recording import Recording

_FRAMES_READ = 200
# Cause -> the subject, and what its own message leaves unsaid.
_DROPS = {
    Drop.DAMAGED: ("images", "check what wrote them"),
    Drop.UNCALIBRATED: ("calibration", GIVE_A_FILE),
    Drop.WRONG_SIZE: ("size", ""),
    Drop.NO_DEPTH: ("depth", ""),
    Drop.DEPTH_UNIT: ("depth", ""),
}
# This model is quick, and needs no download. The user's own has a check to itself.
_PROBE = {"model": "mvloma-xs", "device": "cpu", "weights_folder": "", "backbone_weights": ""}


def check_recording(open_it: Callable[[], Recording], settings: Settings) -> Iterator[Finding]:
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
    yield from check_frames(sample, settings)


def check_frames(sample: Sample, settings: Settings) -> Iterator[Finding]:
    if not sample.entries:
        return
    try:
        front_end = FrontEnd(StarSolver(settings.model_copy(update=_PROBE)))
    except InputError:  # the model's check has reported the mask
        front_end = FrontEnd(StarSolver(settings.model_copy(update=_PROBE | {"mask": ""})))
    frames, errors, count = [], defaultdict(list), len(sample.entries)
    for entry in sample.entries:
        try:
            frames.append(entry.load())
            front_end.process(frames[-1])
        except InputError as error:
            errors[error.cause if isinstance(error, FrameError) else Drop.DAMAGED].append(error)
    errors.pop(Drop.OUT_OF_ORDER, None)  # the stamps have their own check
    monitor = front_end.monitor
    found = [*monitor.remarks(), *monitor.faults()]
    for cause, dropped in errors.items():
        subject, advice = _DROPS.get(cause, ("images", ""))
        text = f"{len(dropped)} of {count} sampled images are dropped: {dropped[-1]}"
        serious = 2 * sum(map(len, errors.values())) >= count
        found = [each for each in found if each.subject != "calibration" or subject != each.subject]
        found.append(fault(subject, f"{text}; {advice}" if advice else text, serious))
    usual = [*check_stamps(sample.stamps_ns), *_assurances(front_end, frames, count)]
    at_fault = {finding.subject for finding in found}
    yield from (f for f in usual if f.level is not Level.OK or f.subject not in at_fault)
    yield from found


def _assurances(front_end: FrontEnd, frames: list[Frame], count: int) -> Iterator[Finding]:
    """What to say of each subject that has no fault."""
    monitor, counts = front_end.monitor, front_end.monitor.counts
    if len(frames) == count:
        yield ok("images", f"all {count} sampled images decode")
    if monitor.calibration and monitor.calibration.level is Level.OK:
        yield monitor.calibration
    if counts["frames"]:
        yield ok("content", "the images have corners to match")
    if counts["stars"]:
        yield ok("picture", f"the poses of {counts['stars']} stars explain it")
    if counts["with_depth"]:
        depths = [frame.depth[frame.depth > 0] for frame in frames if frame.depth is not None]
        median = np.median(np.concatenate([metres[::16] for metres in depths]))
        moved = "" if counts["stars"] else "; move the camera to check its registration"
        paired = f"{counts['with_depth']} of {count} sampled images have depth"
        yield ok("depth", f"{paired}, with a median of {median:.2f} m{moved}")
