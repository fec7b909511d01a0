"""Grey texture tiles: crops of photographs, and drawings that need no files."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mvloma_ros.core.errors import InputError

TILE = 512
Tile = NDArray[np.uint8]
_PHOTO_SHARE = 0.8
_LETTERS = list("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789      ")


def make_tiles(count: int, seed: int, photographs: Path | None = None) -> Tile:
    """[count, 512, 512]. Without a folder of photographs, all tiles are drawn."""
    with ThreadPoolExecutor() as pool:
        photos = list(pool.map(_read_photo, _list_photos(photographs))) if photographs else []

        def make(index: int) -> Tile:
            rng = np.random.default_rng([seed, index])
            if photos and rng.random() < _PHOTO_SHARE:
                return _crop(photos[rng.integers(len(photos))], rng)
            return _draw(rng)

        return np.stack(list(pool.map(make, range(count))))


def _list_photos(folder: Path) -> list[Path]:
    paths = sorted(p for p in folder.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg", ".png"))
    if not paths:
        raise InputError(
            f"no JPEG or PNG in {folder}; `mvloma textures --output {folder}` fills it"
        )
    return paths


def _read_photo(path: Path) -> Tile:
    photo = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    if photo is None:
        raise InputError(f"cannot decode the texture {path}; remove or replace it")
    return np.asarray(photo, np.uint8)


def _crop(photo: Tile, rng: Generator) -> Tile:
    """Crops are never enlarged, which would blur them: a small one is mirrored to fill the tile."""
    height, width = (min(side, round(TILE * rng.uniform(1, 1.6))) for side in photo.shape)
    top, left = rng.integers(photo.shape[0] - height + 1), rng.integers(photo.shape[1] - width + 1)
    crop = photo[top : top + height, left : left + width]
    size = min(width, TILE), min(height, TILE)
    tile = np.asarray(cv2.resize(crop, size, interpolation=cv2.INTER_AREA), np.uint8)
    tile = np.pad(tile, [(0, TILE - size[1]), (0, TILE - size[0])], mode="symmetric")
    return np.rot90(tile[:, :: rng.choice([1, -1])], rng.choice([0, 0, 1, 2, 3]))


def _draw(rng: Generator) -> Tile:
    tile = (128 + rng.uniform(5, 45) * _clouds(rng)).clip(0, 255).astype(np.uint8)
    painters = [_paint_shapes, _paint_shapes, _paint_panels, _paint_text, _paint_windows]
    for index in rng.choice(len(painters), rng.integers(1, 3)):
        painters[index](tile, rng)
    return (tile + rng.uniform(0, 10) * _clouds(rng)).clip(0, 255).astype(np.uint8)


def _clouds(rng: Generator) -> NDArray[np.float32]:
    """Noise with detail at every scale, and unit variance."""
    roughness = rng.uniform(0.5, 0.9)
    noise = rng.standard_normal((4, 4), np.float32)
    for octave in range(1, 8):
        noise = np.asarray(cv2.pyrUp(noise), np.float32)
        noise += roughness**octave * (rng.random(noise.shape, np.float32) - 0.5) * 2
    return (noise - noise.mean()) / noise.std()


def _paint_shapes(tile: Tile, rng: Generator) -> None:
    for size in sorted(np.exp(rng.normal(2.6, 0.8, rng.integers(20, 500))), reverse=True):
        center, shade = rng.uniform(0, TILE, 2), rng.uniform(0, 255)
        corners = (center + size * rng.normal(size=(rng.integers(2, 6), 2))).astype(np.int32)
        if len(corners) == 2:
            cv2.polylines(tile, [corners], False, shade, int(rng.integers(1, 5)), cv2.LINE_AA)
        elif len(corners) == 5:
            axes = (size * rng.uniform(0.4, 2, 2)).tolist()
            cv2.ellipse(tile, (center.tolist(), axes, rng.uniform(0, 180)), shade, -1, cv2.LINE_AA)
        else:
            cv2.fillConvexPoly(tile, corners, shade, cv2.LINE_AA)


def _paint_panels(tile: Tile, rng: Generator) -> None:
    for _ in range(rng.integers(4, 80)):
        corner, size = rng.integers(-40, TILE, 2), np.exp(rng.uniform(1.5, 5.3, 2)).astype(int)
        outline = int(rng.choice([-1, -1, 1, 3]))
        cv2.rectangle(tile, corner.tolist(), (corner + size).tolist(), rng.uniform(0, 255), outline)


def _paint_text(tile: Tile, rng: Generator) -> None:
    row, shade = int(rng.integers(10, 100)), rng.choice([20.0, 235.0])
    while row < TILE:
        scale = float(np.exp(rng.uniform(-1, 0.7)))
        line = "".join(rng.choice(_LETTERS, rng.integers(3, 60)))
        origin, font = (int(rng.integers(0, 200)), row), int(rng.integers(0, 5))
        cv2.putText(tile, line, origin, font, scale, shade, 1 + int(scale), cv2.LINE_AA)
        row += int(scale * rng.uniform(30, 90))


def _paint_windows(tile: Tile, rng: Generator) -> None:
    """Facades, keyboards and brickwork: one motif, repeated with small differences."""
    step = np.exp(rng.uniform(2.8, 5, 2)).astype(int)
    size = (step * rng.uniform(0.4, 0.92, 2)).astype(int)
    pane, frame = rng.uniform(0, 255, 2)
    panes, variation = rng.integers(1, 4, 2), rng.uniform(0, 25)
    for row, column in np.ndindex(TILE // step[1] + 1, TILE // step[0] + 1):
        for part in np.ndindex(*panes):
            start = step * (column, row) + size * part // panes
            corners = start.tolist(), (start + size // panes).tolist()
            cv2.rectangle(tile, *corners, pane + variation * rng.normal(), -1)
            cv2.rectangle(tile, *corners, frame, 1 + int(size.min()) // 30)
