"""Collecting photographs for textures from Debian packages, with their licences."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from mvloma_ros.core.errors import InputError

# Each package, the files to take from it, and the longest side to keep of each.
_PACKAGES = {
    "lomiri-wallpapers-16.04": ("**/*", 1280),
    "lomiri-wallpapers-20.04": ("**/*", 1280),
    "mate-backgrounds": ("**/nature/*", 1280),
    "opencv-doc": ("**/*", 1024),
    "palapeli-data": ("**/collection/*", 1280),
    "plasma-workspace-wallpapers": ("**/images/*", 1280),
    "supertuxkart-data": ("**/textures/**/*.jpg", 512),
    "tuxpaint-data": ("**/templates/*", 1024),
    "ukui-wallpapers": ("**/*", 1280),
}


def collect_photographs(output: Path) -> int:
    """Fill `output` with grey JPEGs, a folder a package, each with its copyright file."""
    if shutil.which("apt-get") is None:
        raise InputError("collecting textures needs apt-get; any folder of photographs will do")
    seen: list[NDArray[np.float32]] = []
    for package, (pattern, longest) in tqdm(_PACKAGES.items(), unit="package", disable=None):
        with tempfile.TemporaryDirectory() as scratch:
            root = _unpack(package, Path(scratch))
            folder = output / package
            folder.mkdir(parents=True)
            shutil.copy(root / "usr/share/doc" / package / "copyright", folder)
            for name, photo in _photographs(root, pattern, longest):
                thumbnail = _thumbnail(photo)
                if all(thumbnail @ other < 0.9 for other in seen):
                    seen.append(thumbnail)
                    cv2.imwrite(str(folder / f"{name}.jpg"), photo, [cv2.IMWRITE_JPEG_QUALITY, 85])
    return len(seen)


def _unpack(package: str, scratch: Path) -> Path:
    download = subprocess.run(
        ["apt-get", "download", package], cwd=scratch, capture_output=True, text=True, check=False
    )
    if download.returncode:
        cause = download.stderr.strip().splitlines()[-1]
        raise InputError(f"cannot download {package} ({cause}); try `apt-get update` on Debian 12")
    subprocess.run(["dpkg", "-x", next(scratch.glob("*.deb")), scratch / "root"], check=True)
    return scratch / "root"


def _photographs(root: Path, pattern: str, longest: int) -> Iterator[tuple[str, NDArray[np.uint8]]]:
    """Largest first, leaving out icons, diagrams and plain gradients."""
    paths = [p for p in root.glob(pattern) if p.suffix in (".jpg", ".jpeg", ".png") and p.is_file()]
    for path in sorted(paths, key=lambda path: (-path.stat().st_size, path)):
        photo = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        if photo is None or min(photo.shape) < 256:
            continue
        shrink = min(1, longest / max(photo.shape))
        photo = cv2.resize(photo, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
        flat_share = np.sort(np.bincount(photo.astype(int).ravel()))[-2:].sum() / photo.size
        if flat_share < 0.3 and cv2.Laplacian(photo, cv2.CV_32F).std() > 5:
            name = re.sub(r"\W+", "-", "/".join(path.parts[-4:]))
            yield name, np.asarray(photo, np.uint8)


def _thumbnail(photo: NDArray[np.uint8]) -> NDArray[np.float32]:
    """A unit vector that is nearly the same for copies of one picture."""
    small = cv2.resize(photo, (24, 24), interpolation=cv2.INTER_AREA).astype(np.float32).ravel()
    small -= small.mean()
    return small / (np.linalg.norm(small) + 1e-6)
