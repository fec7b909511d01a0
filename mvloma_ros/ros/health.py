"""What became of every frame, and how the matcher is doing."""

import threading
import time
from collections import Counter, deque
from statistics import median

from mvloma_ros.core.errors import Drop
from mvloma_ros.core.estimate import Status
from mvloma_ros.core.star import Star

RECENT_SECONDS = 5.0
_STARS_KEPT = 30
_HARMLESS = (Drop.PASSED_OVER, Drop.STARTING, Drop.PAUSED)


class Health:
    """Any thread may call it. Each frame received is processed, dropped or waiting."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._problems: dict[Drop, str] = {}
        self._history = deque([(time.monotonic(), Counter[str]())])
        self._stars: deque[tuple[float, int, float]] = deque(maxlen=_STARS_KEPT)
        self._lock = threading.Lock()

    def count(self, name: str, times: int = 1) -> None:
        with self._lock:
            self._counts[name] += times

    def count_all(self, counts: Counter[str]) -> None:
        with self._lock:
            self._counts.update(counts)

    def drop(self, cause: Drop, problem: str = "", times: int = 1) -> None:
        with self._lock:
            self._counts[cause.value] += times
            self._problems[cause] = problem

    def add_star(self, star: Star, seconds: float) -> None:
        """`seconds` from its image's arrival until it was published."""
        ok = [edge.estimate.status is Status.OK for edge in star.edges]
        inliers = max(int(edge.estimate.inliers.sum()) for edge in star.edges)
        with self._lock:
            self._stars.append((1e3 * seconds, inliers, sum(ok) / len(ok)))
            self._counts["failed_stars"] += not inliers

    def tick(self) -> None:
        """Call this regularly. It moves the span that counts as recent."""
        now = time.monotonic()
        self._history.append((now, self.totals()))
        while now - self._history[1][0] >= RECENT_SECONDS:
            self._history.popleft()

    def totals(self) -> Counter[str]:
        with self._lock:
            return self._counts.copy()

    def recent(self) -> tuple[Counter[str], float]:
        """The counts of the last few seconds, and how many seconds those are."""
        then, before = self._history[0]
        return self.totals() - before, time.monotonic() - then

    def problems(self) -> list[str]:
        recent = self.recent()[0]
        found = [
            f"dropped {recent[cause.value]} frames ({cause.value}): {self._problems[cause]}"
            for cause in Drop
            if recent[cause.value] and cause not in _HARMLESS
        ]
        if recent["failed_stars"] > recent["stars"] / 2:
            found.append("keyframes do not match; move more slowly, or lower keyframe_motion")
        if recent["memory_retries"]:
            found.append("out of GPU memory, so stars are split; lower window or max_keypoints")
        return found

    def values(self) -> dict[str, object]:
        totals, (recent, seconds) = self.totals(), self.recent()
        with self._lock:
            latency, inliers, ok = zip(*self._stars or [(0, 0, 0)], strict=True)
        dropped = {f"dropped_{cause.value}": totals[cause.value] for cause in Drop}
        return {
            "image_hz": round(recent["received"] / seconds, 1),
            "keyframe_hz": round(recent["keyframes"] / seconds, 1),
            "latency_ms": round(median(latency)),
            "latency_max_ms": round(max(latency)),
            "inliers": round(median(inliers)),
            "ok_share": round(sum(ok) / len(ok), 2),
            **{name: totals[name] for name in ("received", "processed", "keyframes")},
            "blank": totals["frames"] - totals["trackable"],
            "waiting": totals["received"] - totals["processed"] - sum(dropped.values()),
            **dropped,
            "memory_retries": totals["memory_retries"],
        }
