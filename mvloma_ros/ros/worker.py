"""A thread that always works on the newest job."""

import threading
from collections.abc import Callable


class LatestWorker:
    def __init__(self, on_error: Callable[[Exception], None]) -> None:
        self.replaced = 0
        """How many jobs gave way to a newer one before they started."""
        self._on_error = on_error
        self._waiting: Callable[[], None] | None = None
        self._stopping = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, name="star_matcher")
        self._thread.start()

    def submit(self, job: Callable[[], None]) -> None:
        with self._changed:
            self.replaced += self._waiting is not None
            self._waiting = job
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
                job, self._waiting = self._waiting, None
            if self._stopping or job is None:
                return
            try:
                job()
            except Exception as error:
                self._on_error(error)
