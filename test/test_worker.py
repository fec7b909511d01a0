import threading
from itertools import groupby

import pytest

from mvloma_ros.core.worker import LatestWorker, patience


def test_the_newest_job_wins_and_an_error_does_not_end_the_thread():
    started, release, finished = (threading.Event() for _ in range(3))
    errors, done = [], []

    def slow_failure():
        started.set()
        release.wait(10)
        raise ValueError("boom")

    worker = LatestWorker(errors.append)
    worker.submit(slow_failure)
    started.wait(10)
    replaced = [worker.submit(lambda n=n: (done.append(n), finished.set())) for n in range(3)]
    release.set()
    finished.wait(10)
    worker.stop()
    assert (done, sum(replaced), [str(error) for error in errors]) == ([2], 2, ["boom"])


@pytest.mark.parametrize(
    ("age", "period", "wait"),
    [(0.005, 0.04, 0), (0.03, 0.04, 0.02), (0.2, 0.04, 0), (0.5, 1, 0)],
    ids=["fresh", "the next is due", "the camera stopped", "a slow camera"],
)
def test_a_stale_job_waits_briefly_for_the_next(age, period, wait):
    assert patience(age, period) == pytest.approx(wait)


def test_a_long_task_lets_jobs_in_between_its_steps_and_is_not_starved_by_them():
    order, worker = [], LatestWorker(print)

    def job():
        order.append("job")
        worker.submit(job)

    def task():
        worker.submit(job)
        for _ in range(3):
            order.append("step")
            yield
        return "done"

    assert worker.start(task()).result(10) == "done"
    worker.stop()
    assert [name for name, _ in groupby(order)] == ["step", "job"] * 3
