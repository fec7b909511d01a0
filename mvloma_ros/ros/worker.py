"""A thread that always works on the newest job."""

import threading
import time
from collections.abc import Callable

_MAX_PATIENCE = 0.1


def patience(age: float, period: float) -> float:
    """How many seconds to wait for a fresh job, when one comes every `period` and the waiting one
    has that `age`. A short wait then gives a result that is newer by more than it cost."""
    remaining = 1.25 * period - age
    return remaining if age > period / 3 and 0 < remaining < _MAX_PATIENCE else 0.0


class LatestWorker:
    def __init__(self, on_error: Callable[[Exception], None]) -> None:
        self.replaced = 0
        """How many jobs gave way to a newer one before they started."""
        self._on_error = on_error
        self._waiting: Callable[[], None] | None = None
        self._submitted = self._period = 0.0
        self._stopping = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, name="star_matcher")
        self._thread.start()

    def submit(self, job: Callable[[], None]) -> None:
        with self._changed:
            self.replaced += self._waiting is not None
            now = time.monotonic()
            self._waiting, self._submitted, self._period = job, now, now - self._submitted
            self._changed.notify()

    def stop(self) -> None:
        """Finish the running job, and drop the waiting one."""
        with self._changed:
            self._stopping = True
            self._changed.notify()
        self._thread.join()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._stopping)
                if not self._stopping:
                    self._changed.wait(patience(time.monotonic() - self._submitted, self._period))
                job, self._waiting = self._waiting, None
            if self._stopping or job is None:
                return
            try:
                job()
            except Exception as error:
                self._on_error(error)
