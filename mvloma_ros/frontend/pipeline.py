"""The front end. The node and replay both feed it frames, one at a time."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import pairwise

from mvloma_ros.checks.monitor import StreamMonitor
from mvloma_ros.core.errors import Drop, FrameError
from mvloma_ros.core.frame import TIME_JUMP_NS, Frame
from mvloma_ros.core.settings import Settings
from mvloma_ros.core.star import Star
from mvloma_ros.frontend.motion import MotionGauge
from mvloma_ros.frontend.registration import RegistrationCheck
from mvloma_ros.frontend.solver import StarSolver, View
from mvloma_ros.io.recordings.recording import count_problem

_LAST_KEYFRAME_SHARE = 0.25
# A gap in which the camera may have gone anywhere is this long, and this many frames.
_BLIND_NS, _BLIND_PERIODS = 1_000_000_000, 3


class FrontEnd:
    def __init__(self, solver: StarSolver, run_id: int = 0) -> None:
        self.solver, self.monitor = solver, StreamMonitor(solver.settings)
        self.counts: Counter[str] = Counter(frames=0, keyframes=0, out_of_order=0)
        self._registration = RegistrationCheck()
        self.refused: Counter[str] = Counter()
        """How often each problem kept a frame of `stars` out."""
        self._start_run(run_id)

    def _start_run(self, run_id: int) -> None:
        settings = self.solver.settings
        self.run_id = run_id
        self.gauge = MotionGauge(settings.keyframe_motion)
        self.window: deque[View] = deque(maxlen=settings.window - 1)
        """The newest first."""
        self.seeing_since = self._next_id = 0
        """The id of the first keyframe after the camera was last blind or silent."""
        self._seen_ns: deque[int] = deque(maxlen=3)
        self._latest: Frame | None = None

    def process(self, frame: Frame) -> Star | None:
        """The star around `frame`, if it is a keyframe. A run's first has no edges."""
        frame = self.monitor.admit(frame)
        self.counts["frames"] += 1
        if self._latest and frame.stamp_ns <= self._latest.stamp_ns:
            if self._latest.stamp_ns - frame.stamp_ns < TIME_JUMP_NS:
                self.counts["out_of_order"] += 1
                raise FrameError(Drop.OUT_OF_ORDER, "its stamp is not later than the last image's")
            self.reset()
        self._latest = frame
        moved = self.gauge.is_keyframe(frame.image, self.solver.mask_of(frame))
        self.monitor.saw(frame, self.gauge.blank)
        if not self.gauge.blank:
            self._seen_ns.append(frame.stamp_ns)
            *_, period, gap = 0, 0, *(b - a for a, b in pairwise(self._seen_ns))
            if gap > max(_BLIND_NS, _BLIND_PERIODS * period):
                self.seeing_since = self._next_id
        return self._star(frame) if moved else None

    def stars(self, frames: Iterable[Frame], to_the_end: bool = False) -> Iterator[Star]:
        """Of a recording. With `to_the_end`, its last frame needs less motion to be a keyframe.

        If the checks refuse every frame, their last reason is raised.
        """
        refusal = None
        for frame in frames:
            self.monitor.heard(frame.stamp_ns)
            try:
                star = self.process(frame)
            except FrameError as error:
                if error.cause is Drop.WRONG_SIZE:  # the mask, which will fit no other frame
                    raise
                if error.cause is not Drop.OUT_OF_ORDER:
                    count_problem(self.refused, refusal := error)
                continue
            if star:
                yield star
        if refusal and not self.counts["frames"]:
            raise refusal
        if to_the_end and self._latest and self.gauge.progress > _LAST_KEYFRAME_SHARE:
            yield self._star(self._latest)

    def reset(self) -> None:
        """Forget all keyframes and start a new run."""
        self._start_run(self.run_id + 1)

    def tune(self, settings: Settings) -> None:
        """Take on the settings that are `TUNABLE`."""
        self.solver.tune(settings)
        self.gauge.motion = settings.keyframe_motion
        self.window = deque(list(self.window)[: settings.window - 1], settings.window - 1)

    def _star(self, frame: Frame) -> Star:
        center, neighbors = self.solver.view(frame, self._next_id), list(self.window)
        star = self.solver.solve(center, neighbors, self.run_id, registration=self._registration)
        self.monitor.solved(star)
        self.window.appendleft(center)
        self._next_id += 1
        self.counts["keyframes"] += 1
        return star
