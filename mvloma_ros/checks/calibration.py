"""Whether a calibration that parses can also be true."""

import numpy as np

from mvloma_ros.checks.findings import Finding, fault, ok, problem, warning
from mvloma_ros.core.camera import Camera

GIVE_A_FILE = "a calibration file can stand in: camera_file:= for the node, --camera elsewhere"
_AGAIN = "calibrate at the size in use, with the camera_calibration package"
# The principal point's distance from the middle, as a share of the side.
_OFF_CENTRE = 0.2
_AT_THE_EDGE = 0.45
_MIN_FOCAL = 0.05
"""In image widths."""


def check_calibration(camera: Camera, cropped: bool = False) -> Finding:
    """A region `cropped` from the calibrated image can have its principal point anywhere."""
    size = f"{camera.width}x{camera.height}"
    offset = max(abs(camera.cx / camera.width - 0.5), abs(camera.cy / camera.height - 0.5))
    focal = f"the focal lengths are {camera.fx:.4g} and {camera.fy:.4g}"
    if min(camera.fx, camera.fy) < _MIN_FOCAL * camera.width:
        return problem("calibration", f"{focal}, too short for a {size} image; give them in pixels")
    if offset > _OFF_CENTRE and not cropped:
        return fault(
            "calibration",
            f"the principal point ({camera.cx:.0f}, {camera.cy:.0f}) is far from the middle of "
            f"the {size} image; unless that is a crop, {_AGAIN}",
            offset > _AT_THE_EDGE,
        )
    if not 0.9 < camera.fx / camera.fy < 1.1:
        return warning("calibration", f"{focal}; unless the image is stretched, {_AGAIN}")
    grid = (np.mgrid[:16, :16].reshape(2, -1).T + 0.5) / 16 * (camera.width, camera.height)
    rayless = np.isnan(camera.rays(grid)).any(1).mean()
    # A fisheye's corners can lie outside its image circle.
    if rayless > (0.5 if camera.is_fisheye else 0.1):
        return warning(
            "calibration",
            f"the lens model gives no ray for {rayless:.0%} of the image, where matches are then "
            "unused; calibrate with the board out to the corners, and a fisheye as equidistant",
        )
    lens = camera.model if camera.is_fisheye or any(camera.distortion) else "no distortion"
    return ok("calibration", f"{size}, {lens}, focal length {camera.fx:.0f} pixels")
