"""Watches one camera's frames: refuses those that would give a wrong result, and names causes."""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mvloma_ros.checks.calibration import check_calibration
from mvloma_ros.checks.dots import dot_size, without_dots
from mvloma_ros.checks.findings import Finding, Level, fault, warning
from mvloma_ros.checks.stamps import STAMP_IT, check_stamps
from mvloma_ros.core.camera import Camera
from mvloma_ros.core.errors import Drop, FrameError, MissingInput
from mvloma_ros.core.frame import Depth, Frame
from mvloma_ros.core.settings import ImageSettings
from mvloma_ros.core.star import Star

_FEW_STAMPS, _STAMPS_KEPT = 5, 200
_DARK, _BRIGHT = 25, 250
_FLAWS = {
    "black": "take off the lens cap, add light, or lengthen the exposure",
    "saturated": "shorten the exposure, or lower the gain",
    "blank": "focus the lens, and point it at something with texture",
}
# No depth camera sees most of a scene nearer than the first, or nothing nearer than the second.
_NEAREST_METRES, _FARTHEST_METRES = 0.05, 30.0
# Healthy cameras lose a depth image now and then, and a few of their stars are hard.
_OCCASIONAL = 0.25


class StreamMonitor:
    """One thread feeds it frames. Any may ask for findings, or tell it of a stamp."""

    def __init__(self, settings: ImageSettings, dots_every: int = 1) -> None:
        """Until it has seen a projector's dots, it looks for them in one frame of `dots_every`."""
        self._settings, self._dots_every = settings, dots_every
        self.counts: Counter[str] = Counter()
        """Of frames, stars and what was seen in them."""
        self.calibration: Finding | None = None
        self._camera: Camera | None = None
        self._stamps_ns: deque[int] = deque(maxlen=_STAMPS_KEPT)
        self._missing_depth = ""
        self._unit_error: FrameError | None = None

    def heard(self, stamp_ns: int) -> None:
        """Of every image, also one that is passed over."""
        self._stamps_ns.append(stamp_ns)

    def admit(self, frame: Frame) -> Frame:
        """The frame as the front end should see it, or a FrameError."""
        self._check_calibration(frame)
        frame = self._with_usable_depth(frame)
        due = self.counts["dotted"] or not self.counts["frames"] % self._dots_every
        if self._settings.remove_dots and due and (size := dot_size(frame.image)):
            frame = replace(frame, image=without_dots(frame.image, size), colour=None)
            self.counts["dotted"] += 1
        self.counts.update(frames=1, restamped=int(frame.restamped))
        return frame

    def saw(self, frame: Frame, blank: bool) -> None:
        """`blank` is whether it had nothing to track."""
        sparse = frame.image[::16, ::16]
        if (sparse >= _BRIGHT).mean() > 0.5:
            self.counts["saturated"] += 1
        elif blank:
            self.counts["black" if sparse.mean() < _DARK else "blank"] += 1
        self.counts["trackable"] += not blank

    def solved(self, star: Star) -> None:
        self.counts.update(
            stars=int(bool(star.edges)),
            unexplained=int(2 * star.unexplained > len(star.edges)),
            misregistered=int(star.misregistered),
        )

    def faults(self, counts: Counter[str] | None = None, tolerated: float = 0.0) -> list[Finding]:
        """What costs edges, in these `counts` or else in all. `tolerated` is a share of frames."""
        return list(self._faults(self.counts.copy() if counts is None else counts, tolerated))

    def remarks(self) -> list[Finding]:
        """What has been worked around, or only looks odd."""
        counts, found = self.counts.copy(), []
        share = {n: f"{counts[n]} of {counts['frames']} images" for n in ("restamped", "dotted")}
        if self.calibration and self.calibration.level is not Level.OK:
            found.append(replace(self.calibration, level=Level.WARNING))
        if counts["restamped"]:
            text = "have a stamp that is zero or stuck, so the time of their arrival stands in"
            found.append(warning("stamps", f"{share['restamped']} {text}; {STAMP_IT}"))
        if counts["dotted"]:
            text = "show an infrared projector's dots, which are filtered out with some detail"
            fix = "turn the emitter off, or use the colour camera"
            found.append(warning("dots", f"{share['dotted']} {text}; {fix}"))
        return found

    def timing(self) -> list[Finding]:
        """Of the latest stamps."""
        stamps_ns = list(self._stamps_ns.copy())
        found = check_stamps(stamps_ns) if len(stamps_ns) > _FEW_STAMPS else ()
        return [finding for finding in found if finding.level is not Level.OK]

    def _faults(self, counts: Counter[str], tolerated: float) -> Iterator[Finding]:
        frames, stars, usual = counts["frames"], counts["stars"], max(tolerated, _OCCASIONAL)
        for flaw, fix in _FLAWS.items():
            if counts[flaw] > tolerated * frames:
                text = f"{counts[flaw]} of {frames} images are {flaw}; {fix}"
                yield fault("content", text, not counts["trackable"])
        if (missing := counts["without_depth"]) > usual * frames:
            text = f"{missing} of {frames} images have no depth, and are monocular"
            yield fault("depth", f"{text}: {self._missing_depth}", missing > (1 - usual) * frames)
        if (wrong := counts["misregistered"]) > _OCCASIONAL * stars:
            yield fault(
                "depth",
                f"in {wrong} of {stars} stars it disagrees with the triangulated depths, so their "
                "edges are ambiguous and not metric; use depth that is registered (aligned) to "
                "this camera, and synchronised with it",
                2 * wrong > stars,
            )
        if (unexplained := counts["unexplained"]) > _OCCASIONAL * stars:
            text = (
                f"in {unexplained} of {stars} stars the matches agree on poses that the picture "
                "contradicts, as with a pattern fixed to the camera (projector dots, dirt, an "
                "overlay, the robot's body) or a large moving object; remove it, or give a mask"
            )
            if counts["with_depth"]:
                text += ". Depth that is not synchronised with the images does this too"
            yield fault("picture", text, 2 * unexplained > stars)

    def _check_calibration(self, frame: Frame) -> None:
        if self.calibration is None or frame.camera != self._camera:
            self._camera = frame.camera
            self.calibration = check_calibration(frame.camera, frame.cropped)
        if self.calibration.level is Level.PROBLEM and not self._settings.trust_calibration:
            raise FrameError(
                Drop.UNCALIBRATED,
                f"{self.calibration.text} (if it is right, set trust_calibration)",
            )

    def _with_usable_depth(self, frame: Frame) -> Frame:
        """Until depth has worked once, a frame without it is refused. Later it is monocular."""
        missing = frame.missing_depth
        if frame.depth is not None:
            if len(metres := _readings(frame.depth)):
                self._check_unit(metres)
                self.counts["with_depth"] += 1
                return frame
            missing = "the depth image is all holes; bring the scene into the sensor's range"
        if missing and not self.counts["with_depth"]:
            raise self._unit_error or MissingInput(Drop.NO_DEPTH, f"no depth fits: {missing}")
        if missing:
            self._missing_depth = missing
            self.counts["without_depth"] += 1
        return replace(frame, depth=None)

    def _check_unit(self, metres: Depth) -> None:
        near, median = np.quantile(metres, [0.1, 0.5])
        if (near > _FARTHEST_METRES or median < _NEAREST_METRES) and not self._settings.depth_scale:
            rough = np.format_float_positional(median, 1, fractional=False, trim="-")
            self._unit_error = FrameError(
                Drop.DEPTH_UNIT,
                f"the depth image puts the scene about {rough} m away, so its unit must be "
                "another; set depth_scale (--depth-scale) to its values a metre: 1000 for "
                "millimetres, 1 for metres",
            )
            raise self._unit_error


def _readings(depth: Depth) -> Depth:
    """Enough of them for quantiles. Sparse depth, as from a lidar, is read whole."""
    coarse = depth[::8, ::8]
    return coarse[coarse > 0] if (coarse > 0).any() else depth[depth > 0]
