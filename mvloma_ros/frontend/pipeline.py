"""The front end. The node and replay both feed it frames, one at a time."""

from collections import Counter, deque
from itertools import count

from mvloma_ros.frame import Frame
from mvloma_ros.frontend.motion import MotionGauge
from mvloma_ros.frontend.solver import StarSolver, View
from mvloma_ros.star import Star

_TIME_JUMP_NS = 1_000_000_000


class FrontEnd:
    def __init__(self, solver: StarSolver, run_id: int = 0) -> None:
        self.solver = solver
        self.counts: Counter[str] = Counter(frames=0, keyframes=0, out_of_order=0)
        self._start_run(run_id)

    def _start_run(self, run_id: int) -> None:
        settings = self.solver.settings
        self.run_id = run_id
        self._ids = count()
        self._stamp_ns: int | None = None
        self._gauge = MotionGauge(settings.keyframe_motion)
        self._window: deque[View] = deque(maxlen=settings.window - 1)

    def process(self, frame: Frame) -> Star | None:
        """The star around `frame`, if it is a keyframe and has neighbours."""
        self.counts["frames"] += 1
        if self._stamp_ns is not None and frame.stamp_ns <= self._stamp_ns:
            if self._stamp_ns - frame.stamp_ns < _TIME_JUMP_NS:
                self.counts["out_of_order"] += 1
                return None
            self.reset()
        self._stamp_ns = frame.stamp_ns
        if not self._gauge.is_keyframe(frame.image):
            return None
        center = self.solver.view(frame, next(self._ids))
        self.counts["keyframes"] += 1
        neighbors = list(self._window)
        self._window.appendleft(center)
        return self.solver.solve(center, neighbors, self.run_id) if neighbors else None

    def reset(self) -> None:
        """Forget all keyframes and start a new run."""
        self._start_run(self.run_id + 1)
