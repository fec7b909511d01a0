"""A thread that always works on the newest job, and on long tasks in the gaps."""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future
from typing import Any, TypeVar

_MAX_PATIENCE = 0.1
"""Seconds. Waiting longer for a fresher frame costs more than it gains."""
_JOB_TIME_PER_TASK_TIME = 2.0
Result = TypeVar("Result")


def patience(age: float, period: float) -> float:
    """How many seconds to wait for a fresh job, when one comes every `period` and the waiting one
    has that `age`. A short wait then gives a result that is newer by more than it cost."""
    remaining = 1.25 * period - age
    return remaining if age > period / 3 and 0 < remaining < _MAX_PATIENCE else 0.0


class LatestWorker:
    """A job waits for at most one step of a task. While jobs wait, tasks get 1/3 of the time."""

    def __init__(self, on_error: Callable[[Exception], None]) -> None:
        self.tasks: deque[tuple[Generator[None, None, Any], Future[Any]]] = deque()
        self._on_error = on_error
        self._waiting: Callable[[], None] | None = None
        self._submitted = self._period = self._owed = 0.0
        self._stopping = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, name="star_matcher", daemon=True)
        self._thread.start()

    def submit(self, job: Callable[[], None]) -> bool:
        """Whether it took the place of a job that had not started."""
        with self._changed:
            replaced, now = self._waiting is not None, time.monotonic()
            self._waiting, self._submitted, self._period = job, now, now - self._submitted
            self._changed.notify()
        return replaced

    def start(self, task: Generator[None, None, Result]) -> "Future[Result]":
        """Tasks run in order, and each pauses where it yields."""
        future: Future[Result] = Future()
        with self._changed:
            self.tasks.append((task, future))
            self._changed.notify()
        return future

    def stop(self) -> None:
        """Finish the running job or step, and drop what waits."""
        with self._changed:
            self._stopping = True
            self._changed.notify()
        self._thread.join()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self.tasks or self._stopping)
                if not (self._stopping or self.tasks):
                    self._changed.wait(patience(time.monotonic() - self._submitted, self._period))
                if self._stopping:
                    return
                job = self._waiting if self._owed > 0 or not self.tasks else None
                if job:
                    self._waiting = None
            start = time.monotonic()
            if job:
                self._do(job)
                self._owed -= time.monotonic() - start
            else:
                self._step()
                self._owed = _JOB_TIME_PER_TASK_TIME * (time.monotonic() - start)

    def _do(self, job: Callable[[], None]) -> None:
        try:
            job()
        except Exception as error:
            self._on_error(error)

    def _step(self) -> None:
        task, future = self.tasks[0]
        try:
            next(task)
        except Exception as end:
            self.tasks.popleft()
            if isinstance(end, StopIteration):
                future.set_result(end.value)
            else:
                future.set_exception(end)
