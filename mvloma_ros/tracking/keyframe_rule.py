"""When the tracker asks the matcher for a keyframe."""

from dataclasses import replace

import numpy as np

from mvloma_ros.core.pose import angles_between
from mvloma_ros.geometry.resection import Rays
from mvloma_ros.tracking.segment import Segment

_LOST_VIEW = 0.4
"""The share of the last keyframe's points that may leave the image. The next star then still
reaches two keyframes back."""
_PARALLAX = 7.5
"""Degrees, at the median point. It gives depths to about a percent."""
_LOST_LANDMARKS = 0.65
"""The share that may go missing for any reason."""
_MOVED = 0.25
"""Of the way to the next keyframe. Before that, what goes missing is only hidden for a while."""
_YOUNG, _YOUNG_SHARE = 3, 0.4
"""One camera's first keyframes come sooner, since it has no depths before them."""
_PATIENCE_NS = 3_000_000_000
"""A request that has no answer by then is made again, and each time it waits twice as long."""
_SAMPLE = 48


class KeyframeRule:
    def __init__(self, spacing: float) -> None:
        self._spacing = spacing
        self.since_ns, self.progress = 0, 0.0
        """As in `KeyframeRequest`."""
        self._points = Rays(np.empty((0, 3)), np.empty((0, 3)), np.empty(0), np.empty(0))
        self._position = np.zeros(3)
        self._landmarks = self._answers = 0
        self._patience_ns: int | None = None

    def ask(self, segment: Segment) -> None:
        """For the segment's last frame."""
        points = segment.still
        if (usable := ~segment.moving.masks(points.pixels)).any():
            points = points[usable]
        self.since_ns, self.progress = segment.last.stamp_ns, 0.0
        self._points = points.rays(slice(None, None, 1 + len(points) // _SAMPLE))
        self._position, self._landmarks = segment.last.pose.translation, 0
        self._patience_ns = self._patience_ns or _PATIENCE_NS

    def answered(self, stamp_ns: int, landmarks: int) -> None:
        """The map has placed that frame, and the tracker has found so many of its landmarks."""
        self._answers = self._answers + 1 if landmarks else 0
        if stamp_ns >= self.since_ns:
            self._patience_ns, self._landmarks = None, landmarks

    def update(self, segment: Segment, landmarks: int) -> None:
        """After each tracked frame, in which it has seen that many."""
        last = segment.last
        view = self._points.projected(last.view, segment.lens)
        inside, hidden = view.inside, segment.moving.masks(view.pixels)
        lost_view = 1 - float(inside.mean()) if len(inside) else 1.0
        here = last.pose
        there = replace(here, translation=self._position)
        angles = angles_between(self._points.in_camera(here), self._points.in_camera(there))
        parallax = float(np.sort(angles)[len(angles) // 2]) if len(angles) else 0.0
        self.progress = max(lost_view / _LOST_VIEW, parallax / _PARALLAX) / self._spacing
        if self._answers < _YOUNG and not segment.metric:
            self.progress /= _YOUNG_SHARE
        short = landmarks < (1 - _LOST_LANDMARKS) * self._landmarks
        short |= bool((hidden | ~inside).sum() > _LOST_VIEW * self._spacing * len(inside))
        short &= self.progress > _MOVED
        if self._patience_ns and last.stamp_ns - self.since_ns > self._patience_ns:
            self._patience_ns, short = 2 * self._patience_ns, True
        if short or self.progress >= 1:
            self.ask(segment)
