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

from mvloma_ros.core.errors import InputError
from mvloma_ros.core.limits import MAX_IMAGE_PIXELS, MAX_KEYPOINTS, MAX_THREADS, MAX_VIEWS
from mvloma_ros.core.matches import Matches
from mvloma_ros.matching.global_descriptor import descriptor_space, global_descriptor
from mvloma_ros.networks.assignment import Assignment
from mvloma_ros.networks.catalogue import Model
from mvloma_ros.networks.detector import cells_of, gather_windows
from mvloma_ros.networks.extractors.interface import Detections
from mvloma_ros.networks.network import fold_for_inference
from mvloma_ros.networks.runtime import (
    choose_runtime,
    default_threads,
)

logger = logging.getLogger(__name__)

Image = NDArray[np.uint8]
_MIN_SIDE = 32
"""Pixels. A smaller image leaves the network's coarsest level next to nothing."""
_LUMA = (0.299, 0.587, 0.114)
_BLANK_RADIUS = 4
"""Pixels. A keypoint with no contrast this near is the detector's noise."""
_MASK_MARGIN = 6
"""Pixels. The mask's own outline makes corners, and they move with the camera."""
# The error of a match between two keypoints, where no sub-pixel head says, in working pixels.
_KEYPOINT_SIGMA = 0.7
# Counts are padded to multiples of these. Each new size compiles and keeps new kernels, which
# fragment the heap: memory would creep up for hours.
_KEYPOINT_STEP, _MATCH_STEP = 128, 512


@dataclass(frozen=True)
class Features:
    """All that depends on one view alone. Extract once, and match in any number of stars."""

    keypoints: NDArray[np.float32]
    """[K, 2] pixels of the image as given, with the first pixel's centre at (0, 0)."""
    pixel_size: NDArray[np.float32]
    """[2]: how many pixels of that image one pixel of the working image spans."""
    positions: Tensor
    tokens: Tensor | Detections
    """After the first self-attention; or, with a multi-view backbone, what waits for the star."""
    patches: Tensor | None

    def __len__(self) -> int:
        return len(self.keypoints)

    @property
    def nbytes(self) -> int:
        parts = [self.positions, self.tokens, self.patches]
        if isinstance(self.tokens, Detections):
            parts += *self.tokens.maps, self.tokens.encoded, self.tokens.descriptors
        return sum(part.nbytes for part in parts if isinstance(part, Tensor))


class StarMatcher:
    """Matches a centre image against all its neighbours in one pass.

    `model` is a model's name or path. Images whose long side exceeds `max_size` are shrunk to it.
    `weights_folder` is what `mvloma download` wrote, and `backbone_weights` a copy of the backbone.
    `threads` sets torch's CPU threads; 0 takes the cores that this process may use.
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
        threads: int = 0,
        backbone_weights: str | Path = "",
        weights_folder: str | Path = "",
    ) -> None:
        if not (
            1 <= max_keypoints <= MAX_KEYPOINTS
            and max_size >= _MIN_SIDE
            and 0 <= min_confidence < 1
        ):
            raise InputError(
                f"need 1 <= max_keypoints <= {MAX_KEYPOINTS}, max_size >= {_MIN_SIDE} and "
                f"0 <= min_confidence < 1, not {max_keypoints}, {max_size} and {min_confidence}"
            )
        if not 0 <= threads <= MAX_THREADS:
            raise InputError(f"threads must be from 0 (automatic) to {MAX_THREADS}, not {threads}")
        self.threads = threads or default_threads()
        torch.set_num_threads(self.threads)
        self.max_keypoints = max_keypoints
        self.max_size = max_size
        self.min_confidence = min_confidence
        self.runtime = choose_runtime(device, precision)
        found = Model.find(model, weights_folder)
        self.network = found.network()
        self.descriptor_space = descriptor_space(self.network)
        fold_for_inference(self.network)
        self.network.place(self.runtime)
        self.backbone = found.backbone(self.runtime, backbone_weights)
        logger.info("%s runs on %s", model, self.runtime)

    @property
    def uses_colour(self) -> bool:
        return self.network.extractor.colour

    @torch.inference_mode()
    def extract(
        self, image: Image, mask: Image | None = None, keypoints: NDArray[np.float32] | None = None
    ) -> Features:
        """`image` is uint8: grey [H, W] or RGB [H, W, 3]. No keypoint lies where `mask` [H, W] is
        zero. Given `keypoints` [K, 2], those are described instead of new ones."""
        working, extractor = self._working_image(image), self.network.extractor
        pixel_size = np.divide(image.shape[1::-1], working.shape[:1:-1]).astype(np.float32)
        if mask is not None:
            shown = _working_mask(mask, image, working)
            working = torch.where(
                shown, working, (working * shown).mean() / shown.float().mean().clamp(min=1e-6)
            )
        found = extractor.detect(working, self.backbone, self.max_keypoints)
        if keypoints is None:
            # In a blank area every pixel ties for the peak, and none is a keypoint.
            around = gather_windows(working, found.keypoints.long(), _BLANK_RADIUS)
            wanted = (around.amax(2) - around.amin(2)).amax(2) > 1.5 / 255
            if mask is not None:
                wanted &= gather_windows(shown, found.keypoints.long(), _MASK_MARGIN).all(2)[..., 0]
            found = found.only(wanted)
            keypoints = (found.keypoints[0].cpu().numpy() + 0.5) * pixel_size - 0.5
        else:
            placed = working.new_tensor((keypoints + 0.5) / pixel_size - 0.5)
            found = extractor.moved(found, placed[None], *working.shape[2:])
        waits = self.backbone is not None and self.backbone.kind.multi_view
        tokens, patches = found if waits else self._tokens([found])[0], None
        if self.network.subpixel is not None:
            cells = cells_of(found.padded(self._room(len(keypoints))).keypoints)
            patches = self.network.subpixel.patches(found.maps[0], cells)[0, : len(keypoints)]
        return Features(keypoints, pixel_size, found.positions[0], tokens, patches)

    @torch.inference_mode()
    def describe(self, view: Features) -> NDArray[np.float32]:
        """A unit vector for the whole view. Its dot product with another is large if they show one
        place. Only those of one `descriptor_space` compare."""
        tokens = view.tokens if isinstance(view.tokens, Tensor) else self._tokens([view.tokens])[0]
        return global_descriptor(tokens).numpy()

    @torch.inference_mode()
    def match(
        self, center: Image | Features, neighbors: Sequence[Image | Features]
    ) -> list[Matches]:
        """One `Matches` for each neighbour, in order. Views may differ in size."""
        if _is_one_view(neighbors):
            raise InputError("the neighbours must be a list; for one, call match(centre, [image])")
        if len(neighbors) >= MAX_VIEWS:
            raise InputError(f"a star has at most {MAX_VIEWS} views, not {len(neighbors) + 1}")
        views = [v if isinstance(v, Features) else self.extract(v) for v in (center, *neighbors)]
        usable = [view for view in views[1:] if len(view) and len(views[0])]
        found = iter(
            self._place(views[0], usable, self._assign([views[0], *usable])) if usable else ()
        )
        return [next(found) if len(view) and usable else Matches.empty() for view in views[1:]]

    def _working_image(self, image: Image) -> Tensor:
        """[1, 1 or 3, H, W] in 0..1, no larger than `max_size`."""
        if not isinstance(image, np.ndarray):
            raise InputError(f"an image must be a NumPy array, not {type(image).__name__}")
        if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,)):
            raise InputError(
                f"an image must be uint8 [H, W] or [H, W, 3], not {image.dtype} {list(image.shape)}"
            )
        if image.shape[0] * image.shape[1] > MAX_IMAGE_PIXELS:
            raise InputError(
                f"a {image.shape[1]}x{image.shape[0]} image is past the limit of "
                f"{MAX_IMAGE_PIXELS} pixels"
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
        pixels = pixels.to(self.runtime.device).float() / 255
        if pixels.shape[1] == 3 and not self.uses_colour:
            return (pixels * pixels.new_tensor(_LUMA)[:, None, None]).sum(1, keepdim=True)
        return pixels

    def _tokens(self, star: list[Detections]) -> list[Tensor]:
        """[K, D] of each view. The backbone sees them together, the rest one at a time."""
        fused: Sequence[Tensor | None] = [None] * len(star)
        if self.backbone and (encoded := [v.encoded for v in star if v.encoded is not None]):
            fused = self.backbone.fuse(torch.stack(encoded, dim=1)).unbind(1)
        describe, prepare = self.network.extractor.describe, self.network.transformer.prepare
        counts = [view.keypoints.shape[1] for view in star]
        padded = map(Detections.padded, star, map(self._room, counts))
        return [
            prepare(describe(view, tokens), view.positions, view.valid)[0, :count]
            for view, tokens, count in zip(padded, fused, counts, strict=True)
        ]

    def _room(self, count: int) -> int:
        """The size that `count` keypoints are padded to."""
        return min(count + -count % _KEYPOINT_STEP, max(count, self.max_keypoints))

    def _assign(self, views: list[Features]) -> Assignment:
        """[V - 1, K]: views are padded to one size."""
        ready = [view.tokens for view in views if isinstance(view.tokens, Tensor)]
        waiting = [view.tokens for view in views if isinstance(view.tokens, Detections)]
        tokens = pad_sequence(ready or self._tokens(waiting), batch_first=True)
        positions = pad_sequence([view.positions for view in views], batch_first=True)
        count = self._room(tokens.shape[1])
        tokens, positions = (F.pad(t, (0, 0, 0, count - t.shape[1])) for t in (tokens, positions))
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
        offsets, sigma = torch.zeros(len(edge), 2), torch.full([len(edge)], _KEYPOINT_SIGMA)
        if (head := self.network.subpixel) is not None and center.patches is not None:
            patches = (view.patches for view in neighbors if view.patches is not None)
            per_edge = zip(patches, neighbor_index.split(counts), strict=True)
            spare = -len(edge) % _MATCH_STEP
            filler = center.patches.new_zeros(spare, *center.patches.shape[1:])
            offsets, log_sigma = head(
                head.middle(center.patches).index_select(0, F.pad(center_index, (0, spare))),
                torch.cat([*(view.index_select(0, index) for view, index in per_edge), filler]),
            )
            offsets, sigma = offsets[: len(edge)], log_sigma[: len(edge)].exp()
        columns = (
            center_index,
            neighbor_index,
            best.confidence[edge, neighbor_index],
            offsets,
            sigma,
        )
        split = (column.cpu().split(counts) for column in columns)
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


def _is_one_view(neighbors: object) -> bool:
    """An array may also be a stack of images."""
    if isinstance(neighbors, np.ndarray):
        return neighbors.ndim == 2 or (neighbors.ndim == 3 and neighbors.shape[2] < _MIN_SIDE)
    return isinstance(neighbors, Features | Tensor | str | Path)


def _working_mask(mask: Image, image: Image, working: Tensor) -> Tensor:
    """[1, 1, H, W]: true where the working image shows the world."""
    if mask.shape != image.shape[:2]:
        raise InputError(f"the mask is {list(mask.shape)}, but the image {list(image.shape[:2])}")
    shown = torch.from_numpy(mask != 0).byte()[None, None]
    return F.interpolate(shown, working.shape[2:], mode="nearest-exact").to(working.device).bool()
