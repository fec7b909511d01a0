"""Keyframe selection: sparse optical flow from the last keyframe, on a thumbnail."""

import cv2
import numpy as np
from numpy.typing import NDArray

from mvloma_ros.core.frame import Grey
from mvloma_ros.frontend.picture import AGREEMENT, MIN_CELLS, Picture

_THUMBNAIL_DIAGONAL = 240
"""Pixels. Tracking on one so small takes about a millisecond."""
_CORNERS = 80
_PATCH = 13
_MIN_CORNERS = 8
_MIN_CORNER_STRENGTH = 1e-5
"""With weaker corners, or fewer, the image is blank."""
_MIN_TRACKED_SHARE = 0.4
"""Once more corners are lost, the overlap with the last keyframe is running out."""
# Corners that moved by less than this share of the diagonal may be on a pattern that is fixed to
# the camera. The picture is then asked too, if it differs by more grey levels than noise gives.
_NEARLY_STILL, _NOISE = 0.01, 5.0
_MIN_UNCHANGED_SHARE = 0.65


class MotionGauge:
    """Says when the view has moved by `motion`, a share of the image diagonal."""

    def __init__(self, motion: float) -> None:
        self.motion = motion
        self.progress = 0.0
        """The share of that motion that the latest image showed; 0 for a keyframe."""
        self.blank = False
        """Whether the latest image had nothing to track."""
        self._reference: Grey | None = None
        self._picture: Picture | None = None
        self._corners = self._latest = np.empty((0, 2), np.float32)

    def is_keyframe(self, image: Grey, mask: Grey | None = None) -> bool:
        """If it is, it becomes the reference. A blank image never is."""
        small = _thumbnail(image)
        self.progress, self.blank = 0.0, False
        if self.motion and self._is_near_reference(image, small):
            return False
        self.blank = True
        picture = Picture.of(image, mask)
        if mask is not None:
            shrunk = cv2.resize(mask, small.shape[::-1], interpolation=cv2.INTER_NEAREST)
            mask = np.asarray(cv2.erode(shrunk, np.ones((_PATCH, _PATCH))), np.uint8)
        strengths = cv2.cornerMinEigenVal(cv2.blur(small, (3, 3)), 3)
        if cv2.minMaxLoc(strengths, mask)[1] < _MIN_CORNER_STRENGTH:
            return False
        small = _even_out(small)
        corners = cv2.goodFeaturesToTrack(small, _CORNERS, 0.01, 6, mask=mask)
        if corners is None or len(corners) < _MIN_CORNERS:
            return False
        self._reference, self._picture, self.blank = small, picture, False
        self._corners = self._latest = np.asarray(corners, np.float32).reshape(-1, 2)
        return True

    def _is_near_reference(self, image: Grey, small: Grey) -> bool:
        if self._reference is None or self._reference.shape != small.shape:
            return False
        small = _even_out(small)
        # Always from the keyframe itself, so that standing still adds no drift.
        moved = _track(self._reference, small, self._corners, self._latest)
        back = _track(small, self._reference, moved, moved - (self._latest - self._corners))
        tracked = np.linalg.norm(back - self._corners, axis=1) < 1
        if tracked.mean() < _MIN_TRACKED_SHARE:
            return False
        flow = (moved - self._corners)[tracked]
        self._latest = np.where(tracked[:, None], moved, self._corners + np.median(flow, axis=0))
        # Above the median, since much of the view barely moves when the camera drives forward.
        distance = np.quantile(np.linalg.norm(flow, axis=1), 0.7)
        distance /= np.hypot(*small.shape)
        differs = cv2.norm(small, self._reference, cv2.NORM_L1) > _NOISE * small.size
        if distance < _NEARLY_STILL and differs:
            shift = np.median(flow, axis=0) * image.shape[1] / small.shape[1]
            if self._has_changed(image, shift):
                return False
        progress = float(distance / self.motion)
        self.progress = progress if progress < 1 else 0.0
        return progress < 1

    def _has_changed(self, image: Grey, shift: NDArray[np.float32]) -> bool:
        assert self._picture is not None
        found = self._picture.correlations(Picture.of(image), self._picture.stencil + shift)
        agreeing = found[np.isfinite(found)] > AGREEMENT
        return len(agreeing) >= MIN_CELLS and float(agreeing.mean()) < _MIN_UNCHANGED_SHARE


def _thumbnail(image: Grey) -> Grey:
    while np.hypot(*image.shape) > 1.5 * _THUMBNAIL_DIAGONAL:
        image = np.asarray(cv2.pyrDown(image), np.uint8)
    return image


def _even_out(small: Grey) -> Grey:
    """Remove exposure, which optical flow would take for motion."""
    mean, deviation = (float(value[0, 0]) for value in cv2.meanStdDev(small))
    gain = 50 / max(deviation, 1)
    return np.asarray(cv2.addWeighted(small, gain, small, 0, 128 - gain * mean), np.uint8)


def _track(
    source: Grey, target: Grey, points: NDArray[np.float32], guess: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Where `points` are in `target`; far away for those that are lost."""
    found, status, _ = cv2.calcOpticalFlowPyrLK(
        source,
        target,
        points,
        guess.copy(),
        winSize=(_PATCH, _PATCH),
        maxLevel=2,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    return np.where(status.reshape(-1, 1), found, -1e3).astype(np.float32)
