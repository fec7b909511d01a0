"""The Python interface: images in, matches out."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mvloma_ros.errors import InputError
from mvloma_ros.matches import Matches
from mvloma_ros.models.assignment import Assignment
from mvloma_ros.models.backbone import load_backbone
from mvloma_ros.models.checkpoint import load_network
from mvloma_ros.models.detector import BORDER, STRIDE, cell_centers, gather_windows, top_peaks
from mvloma_ros.models.network import fold_for_inference
from mvloma_ros.models.pyramid import SIZE_MULTIPLE
from mvloma_ros.models.runtime import choose_runtime, keep_freed_memory

logger = logging.getLogger(__name__)

Image = NDArray[np.uint8]
_MIN_SIDE = 32
_LUMA = (0.299, 0.587, 0.114)


@dataclass(frozen=True)
class Features:
    """All that depends on one view alone. Extract once, and match in any number of stars."""

    keypoints: NDArray[np.float32]
    """[K, 2] pixels of the image as given, with the first pixel's centre at (0, 0)."""
    pixel_size: NDArray[np.float32]
    """[2]: how many pixels of that image one pixel of the working image spans."""
    positions: Tensor
    tokens: Tensor
    patches: Tensor

    def __len__(self) -> int:
        return len(self.keypoints)


class StarMatcher:
    """Matches a centre image against all its neighbours in one pass.

    `model` is a shipped model's name, or a path that `mvloma train` wrote. Images whose long side
    exceeds `max_size` are shrunk to it. `backbone_weights` is a local copy of the backbone.
    """

    def __init__(
        self,
        model: str | Path = "mvloma-s",
        *,
        device: str = "auto",
        precision: str = "auto",
        max_keypoints: int = 1024,
        max_size: int = 1024,
        min_confidence: float = 0.01,
        backbone_weights: str | Path = "",
    ) -> None:
        if max_keypoints < 1 or max_size < _MIN_SIDE or not 0 <= min_confidence < 1:
            raise InputError(
                f"need max_keypoints >= 1, max_size >= {_MIN_SIDE} and 0 <= min_confidence < 1, "
                f"not {max_keypoints}, {max_size} and {min_confidence}"
            )
        self.max_keypoints = max_keypoints
        self.max_size = max_size
        self.min_confidence = min_confidence
        self.runtime = choose_runtime(device, precision)
        keep_freed_memory()
        self.network = load_network(model)
        fold_for_inference(self.network)
        self.network.to(self.runtime.device, self.runtime.dtype)
        size = self.network.architecture
        self.backbone = None
        if size.backbone != "none":
            weights = Path(backbone_weights).expanduser() if backbone_weights else None
            self.backbone = load_backbone(size.backbone_layers, size.backbone_tokens, weights)
            self.backbone.to(self.runtime.device, self.runtime.dtype)
        logger.info("%s runs on %s", model, self.runtime)

    @torch.inference_mode()
    def extract(self, image: Image) -> Features:
        """`image` is uint8: grey [H, W] or RGB [H, W, 3]."""
        grey = self._working_image(image)
        height, width = grey.shape[2:]
        padding = 0, -width % SIZE_MULTIPLE, 0, -height % SIZE_MULTIPLE
        padded = F.pad(grey, padding, mode="replicate")
        maps = self.network.pyramid(padded, self.backbone(padded) if self.backbone else None)
        scores = self.network.keypoint_scores(maps)[:, : height // STRIDE, : width // STRIDE]
        cells, scores = top_peaks(scores, self.max_keypoints)
        # In a blank area every cell ties for the peak, and none is a keypoint.
        around = gather_windows(grey, cells * STRIDE, BORDER * STRIDE)[..., 0]
        cells = cells[scores.isfinite() & (around.amax(-1) - around.amin(-1) > 1.5 / 255)][None]
        described = self.network.describe(maps, cells)
        pixel_size = np.array([image.shape[1] / width, image.shape[0] / height], np.float32)
        keypoints = (cell_centers(cells[0]).cpu().numpy() + 0.5) * pixel_size - 0.5
        return Features(
            keypoints, pixel_size, described.positions[0], described.tokens[0], described.patches[0]
        )

    @torch.inference_mode()
    def match(
        self, center: Image | Features, neighbors: Sequence[Image | Features]
    ) -> list[Matches]:
        """One `Matches` for each neighbour, in order. Views may differ in size."""
        views = [v if isinstance(v, Features) else self.extract(v) for v in (center, *neighbors)]
        usable = [view for view in views[1:] if len(view) and len(views[0])]
        found = iter(
            self._place(views[0], usable, self._assign([views[0], *usable])) if usable else ()
        )
        return [next(found) if len(view) and usable else Matches.empty() for view in views[1:]]

    def _working_image(self, image: Image) -> Tensor:
        """[1, 1, H, W] in 0..1, no larger than `max_size`."""
        if not isinstance(image, np.ndarray):
            raise InputError(f"an image must be a NumPy array, not {type(image).__name__}")
        if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,)):
            raise InputError(
                f"an image must be uint8 [H, W] or [H, W, 3], not {image.dtype} {list(image.shape)}"
            )
        shrink = min(1.0, self.max_size / max(*image.shape[:2], 1))
        size = [round(side * shrink) for side in image.shape[:2]]
        if min(size) < _MIN_SIDE:
            raise InputError(
                f"a {image.shape[1]}x{image.shape[0]} image is too small: each side needs "
                f"{_MIN_SIDE} pixels at the working size"
            )
        pixels = torch.from_numpy(np.atleast_3d(image).copy()).permute(2, 0, 1)[None]
        if shrink < 1:
            pixels = F.interpolate(pixels, size, mode="bilinear", antialias=True)
        grey = pixels.to(self.runtime.device).float() / 255
        if grey.shape[1] == 3:
            grey = (grey * grey.new_tensor(_LUMA)[:, None, None]).sum(1, keepdim=True)
        return grey

    def _assign(self, views: list[Features]) -> Assignment:
        """[V - 1, K]: views are padded to the largest keypoint count."""
        tokens = pad_sequence([view.tokens for view in views], batch_first=True)
        positions = pad_sequence([view.positions for view in views], batch_first=True)
        count = tokens.shape[1]
        valid = None
        if any(len(view) < count for view in views):
            lengths = torch.tensor([len(view) for view in views])
            valid = (torch.arange(count) < lengths[:, None]).to(tokens.device)[None]
        best = self.network.assign(tokens[None], positions[None], valid, len(views[0]))
        return Assignment(best.center_index[0], best.confidence[0])

    def _place(
        self, center: Features, neighbors: list[Features], best: Assignment
    ) -> list[Matches]:
        """Keep the confident matches, and find each one's sub-pixel position in the neighbour."""
        edge, neighbor_index = (best.confidence > self.min_confidence).nonzero().unbind(1)
        center_index = best.center_index[edge, neighbor_index]
        counts = edge.bincount(minlength=len(neighbors)).tolist()
        per_edge = zip(neighbors, neighbor_index.split(counts), strict=True)
        offsets, log_sigma = self.network.subpixel(
            self.network.subpixel.middle(center.patches).index_select(0, center_index),
            torch.cat([view.patches.index_select(0, index) for view, index in per_edge]),
        )
        columns = center_index, neighbor_index, best.confidence[edge, neighbor_index], offsets
        split = (column.cpu().split(counts) for column in (*columns, log_sigma.exp()))
        return [
            Matches(
                center_indices=ours.numpy(),
                neighbor_indices=theirs.numpy(),
                center_pixels=center.keypoints[ours.numpy()],
                neighbor_pixels=view.keypoints[theirs.numpy()] + offset.numpy() * view.pixel_size,
                confidence=confidence.numpy(),
                sigma=sigma.numpy() * view.pixel_size.mean(),
            )
            for view, ours, theirs, confidence, offset, sigma in zip(neighbors, *split, strict=True)
        ]
