"""Tasks: steps that own some state, with slow work between them that does not touch it.

A task is a generator. It yields a function, and is resumed with that function's result. Replay does
that work on the spot, and a node on other threads, so both take the same steps in the same order.
"""

from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

Result = TypeVar("Result")
Task = Generator[Callable[[], Any], Any, Result]
Start = Callable[[Task[Any]], "Future[Any]"]

_SLOW_THREADS = 5
"""One each for a search, new descriptors, a global adjustment, a save and a load."""


def run_now(task: Task[Result]) -> "Future[Result]":
    """The future is done on return. An error is raised here."""
    result: Future[Result] = Future()
    try:
        work = next(task)
        while True:
            try:
                found = work()
            except Exception as error:
                work = task.throw(error)
            else:
                work = task.send(found)
    except StopIteration as end:
        result.set_result(end.value)
    return result


class TaskThreads:
    """All steps run on one thread, the `owner`, which is free while slow work goes on."""

    def __init__(self) -> None:
        self.owner = ThreadPoolExecutor(1, "owner")
        self._slow = ThreadPoolExecutor(_SLOW_THREADS, "slow")

    def start(self, task: Task[Result]) -> "Future[Result]":
        result: Future[Result] = Future()
        self._resume(task, result, None)
        return result

    def stop(self) -> None:
        """Finish the running step, and drop the rest."""
        self.owner.shutdown(cancel_futures=True)
        self._slow.shutdown(wait=False, cancel_futures=True)

    def _resume(self, task: Task[Any], result: "Future[Any]", done: "Future[Any] | None") -> None:
        with suppress(RuntimeError):  # it has been stopped
            self.owner.submit(self._step, task, result, done)

    def _step(self, task: Task[Any], result: "Future[Any]", done: "Future[Any] | None") -> None:
        try:
            error = done and done.exception()
            work = task.throw(error) if error else task.send(done and done.result())
            self._slow.submit(work).add_done_callback(partial(self._resume, task, result))
        except StopIteration as end:
            result.set_result(end.value)
        except Exception as error:
            result.set_exception(error)
