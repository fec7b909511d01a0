import threading

from mvloma_ros.ros.worker import LatestWorker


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
    for number in range(3):
        worker.submit(lambda number=number: (done.append(number), finished.set()))
    release.set()
    finished.wait(10)
    worker.stop()
    assert (done, worker.replaced, [str(error) for error in errors]) == ([2], 2, ["boom"])
