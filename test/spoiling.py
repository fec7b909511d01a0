"""Ways in which a real camera's frames differ from clean ones."""

from dataclasses import replace

import cv2
import numpy as np


def with_dots(frame, contrast, count=3000, sigma=1.2, peak=100):
    """A projector beside the lens: its dots keep their rows, and slide with the depth."""
    height, width = frame.image.shape
    rows, columns = np.random.default_rng(5).integers(0, (height, width), (count, 2)).T
    metres = np.full(count, 2.0) if frame.depth is None else frame.depth[rows, columns]
    disparity = np.rint(15 / np.where(metres > 0, metres, 2)).astype(int)
    light = np.zeros((height, width), np.float32)
    light[rows, (columns + disparity) % width] = 2 * np.pi * sigma**2 * peak
    lit = contrast * frame.image + cv2.GaussianBlur(light, (0, 0), sigma)
    return replace(frame, image=lit.clip(0, 255).astype(np.uint8))


def with_body(frame, rows):
    """The robot's own, richly textured, in the lowest rows."""
    image, depth = frame.image.copy(), None if frame.depth is None else frame.depth.copy()
    texture = np.random.default_rng(0).integers(0, 256, (rows // 8, 80), np.uint8)
    image[-rows:] = cv2.resize(texture, (image.shape[1], rows))
    if depth is not None:
        depth[-rows:] = 0.4
    return replace(frame, image=image, depth=depth)


def with_dirt(frame):
    specks = np.ones(frame.image.shape, np.float32)
    for x, y, radius in np.random.default_rng(1).integers((0, 0, 2), (640, 480, 6), (300, 3)):
        cv2.circle(specks, (int(x), int(y)), int(radius), 0.1, -1)
    return replace(frame, image=(frame.image * cv2.blur(specks, (3, 3))).astype(np.uint8))


def with_overlay(frame):
    image = frame.image.copy()
    for line, y in enumerate((30, 70, 110, 420, 460)):
        cv2.putText(image, f"CAM {line} ALT {37 * y} m GPS {y * y} REC", (9, y), 0, 1, 255, 2)
    return replace(frame, image=image)


def unregistered(frame, zoom, shift):
    """Depth from a lens with another field of view, beside the camera's."""
    height, width = frame.depth.shape
    warp = np.array([[zoom, 0, width / 2 * (1 - zoom) + shift], [0, zoom, height / 2 * (1 - zoom)]])
    depth = cv2.warpAffine(frame.depth, warp, (width, height), flags=cv2.INTER_NEAREST)
    return replace(frame, depth=depth)
