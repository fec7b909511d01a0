"""The front end. The node and replay both feed it frames, one at a time."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise

from mvloma_ros.checks.monitor import StreamMonitor
from mvloma_ros.core.errors import Drop, FrameError, InputError
from mvloma_ros.core.frame import TIME_JUMP_NS, Frame, Grey
from mvloma_ros.core.keyframe_request import KeyframeRequest
from mvloma_ros.core.settings import Settings
from mvloma_ros.core.star import Snapshot, Star
from mvloma_ros.frontend.motion import MotionGauge
from mvloma_ros.frontend.recall import Recall
from mvloma_ros.frontend.registration import RegistrationCheck
from mvloma_ros.frontend.solver import StarSolver, View
from mvloma_ros.io.recordings.recording import count_problem

_LAST_KEYFRAME_SHARE = 0.25
"""Of a keyframe's motion. With less, the last frame adds nothing to the trajectory."""
_SUGGESTION_LIFE = 3
"""Keyframes. By then the camera has moved on, or whoever suggested them has stopped."""
_ALWAYS_RECENT = 2
"""Of a star's neighbours. The second bridges a poor keyframe."""
# A gap in which the camera may have gone anywhere is this long, and this many frames.
_BLIND_NS, _BLIND_PERIODS = 1_000_000_000, 3
Track = Callable[[Frame, Grey | None], KeyframeRequest]
"""A tracker, given each frame and its mask."""


class FrontEnd:
    def __init__(self, solver: StarSolver, run_id: int = 0) -> None:
        self.solver, self.monitor = solver, StreamMonitor(solver.settings)
        self.counts: Counter[str] = Counter(frames=0, keyframes=0, out_of_order=0)
        self._registration, self.recall = RegistrationCheck(), Recall(solver)
        self._suggested: Sequence[Snapshot] = ()
        self.request: KeyframeRequest | None = None
        """A tracker's latest. While those keep coming, it chooses the keyframes. Any thread may
        set it."""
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
        self._suggested_until = 0
        self._seen_ns: deque[int] = deque(maxlen=3)
        self._latest: Frame | None = None

    def process(self, frame: Frame, tracker: Track | None = None) -> Star | None:
        """The star around `frame`, if it is a keyframe. A run's first has no edges."""
        frame = self.monitor.admit(frame)
        self.counts["frames"] += 1
        if self._latest and frame.stamp_ns <= self._latest.stamp_ns:
            if self._latest.stamp_ns - frame.stamp_ns < TIME_JUMP_NS:
                self.counts["out_of_order"] += 1
                raise FrameError(Drop.OUT_OF_ORDER, "its stamp is not later than the last image's")
            self.reset()
        self._latest = frame
        mask = self.solver.mask_of(frame)
        if tracker:
            self.request = tracker(frame, mask)
        moved = self.gauge.is_keyframe(frame.image, mask)
        self.monitor.saw(frame, self.gauge.blank)
        if not self.gauge.blank:
            self._seen_ns.append(frame.stamp_ns)
            *_, period, gap = 0, 0, *(b - a for a, b in pairwise(self._seen_ns))
            if gap > max(_BLIND_NS, _BLIND_PERIODS * period):
                self.seeing_since, self._suggested_until = self._next_id, 0
        if self.gauge.motion and self._guidance():
            return self.requested()
        return self._star(frame) if moved else None

    def requested(self) -> Star | None:
        """The star around the latest frame, if the tracker wants one that it has not had."""
        request, frame = self._guidance(), self._latest
        if not (request and frame) or self.gauge.blank:
            return None
        last_ns = self.window[0].frame.stamp_ns if self.window else None
        wanted = last_ns is None or last_ns < request.since_ns <= frame.stamp_ns
        return self._star(frame) if wanted else None

    def stars(
        self, frames: Iterable[Frame], to_the_end: bool = False, tracker: Track | None = None
    ) -> Iterator[Star]:
        """Of a recording. With `to_the_end`, its last frame needs less motion to be a keyframe.

        If the checks refuse every frame, their last reason is raised.
        """
        refusal = None
        for frame in frames:
            self.monitor.heard(frame.stamp_ns)
            try:
                star = self.process(frame, tracker)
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
        progress, last = (self._guidance() or self.gauge).progress, self._latest
        is_new = last and self.window and self.window[0].frame is not last and not self.gauge.blank
        if to_the_end and last and is_new and progress > _LAST_KEYFRAME_SHARE:
            yield self._star(last)

    def suggest(self, snapshots: Sequence[Snapshot]) -> None:
        """Older keyframes for the next star, the best first. Any thread may call it."""
        self._suggested, self._suggested_until = snapshots, self._next_id + _SUGGESTION_LIFE

    def snapshot(self, star: Star) -> Snapshot:
        """Of a star whose centre is still in the window."""
        (view,) = (view for view in self.window if view.key == star.center.key)
        return self.recall.snapshot(star, view, self.seeing_since)

    def describe(self, snapshot: Snapshot) -> Snapshot:
        return self.recall.describe(snapshot)

    def match(self, center: Snapshot, neighbors: Sequence[Snapshot]) -> Star:
        """As `Recall.match`, with no pauses."""
        steps = self.recall.match(center, neighbors)
        try:
            while True:
                next(steps)
        except StopIteration as end:
            return end.value

    def reset(self, run_id: int | None = None) -> None:
        """Forget all keyframes and start a new run: by default, the next."""
        self._start_run(self.run_id + 1 if run_id is None else run_id)

    def tune(self, settings: Settings) -> None:
        """Take on the settings that are `TUNABLE`."""
        self.solver.tune(settings)
        self.gauge.motion = settings.keyframe_motion
        self.window = deque(list(self.window)[: settings.window - 1], settings.window - 1)

    def _guidance(self) -> KeyframeRequest | None:
        """The tracker's request, unless it is unsure or has fallen silent."""
        request, seen = self.request, self._seen_ns
        if not (request and request.sure and self._latest):
            return None
        period = seen[-1] - seen[-2] if len(seen) > 1 else 0
        age = abs(self._latest.stamp_ns - request.stamp_ns)
        return request if age <= max(_BLIND_NS, period) else None

    def _star(self, frame: Frame) -> Star:
        moving = request.moving if (request := self._guidance()) else None
        center = self.solver.view(frame, self._next_id, self.run_id, moving=moving)
        star = self.solver.solve(center, self._neighbors(), registration=self._registration)
        self.monitor.solved(star)
        self.window.appendleft(center)
        self._next_id += 1
        self.counts["keyframes"] += 1
        return star

    def _neighbors(self) -> list[View]:
        """Suggested keyframes may take half of the window. This run's lead, newest first."""
        size = self.solver.settings.window
        room = max(0, min(size // 2, size - 1 - _ALWAYS_RECENT))
        suggested = self._suggested if self._next_id < self._suggested_until else ()
        recent = {view.key: view for view in self.window}
        always = list(recent)[:_ALWAYS_RECENT]
        wanted = [snapshot for snapshot in suggested if snapshot.keyframe.key not in always]
        try:
            older = {view.key: view for view in self.recall.at_hand(wanted, room)}
        except InputError:
            self._suggested = ()  # or a damaged snapshot would cost every frame
            raise
        rest = [key for key in list(recent)[_ALWAYS_RECENT:] if key not in older]
        # Every other one first, for their longer baselines.
        keys = [*always, *older, *rest[1::2], *rest[::2]][: size - 1]
        keys.sort(key=lambda key: (key.run_id == self.run_id, key), reverse=True)
        return [recent.get(key) or older[key] for key in keys]
