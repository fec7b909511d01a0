"""ALIKED and XFeat, frozen and in fp32, as kornia implements them."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from mvloma_ros.core.architecture import Architecture
from mvloma_ros.core.errors import InputError
from mvloma_ros.networks.backbones.frozen import FrozenBackbone
from mvloma_ros.networks.extractors.interface import Detections, Extractor
from mvloma_ros.networks.runtime import unmixed


class KorniaExtractor(Extractor):
    def __init__(self, size: Architecture) -> None:
        super().__init__()
        try:
            from kornia.feature import ALIKED, XFeat
        except ImportError as error:
            raise InputError(
                f"{size.extractor} needs Python 3.11 or later: pip install 'kornia>=0.10'"
            ) from error
        self._is_xfeat = size.extractor == "xfeat"
        self.detector: Any = XFeat() if self._is_xfeat else ALIKED("aliked-n16")
        self.detector.requires_grad_(False)
        self.project = nn.Linear(64 if self._is_xfeat else 128, size.width)

    def detect(self, images: Tensor, backbone: FrozenBackbone | None, count: int) -> Detections:
        self.detector.eval()
        images = images.expand(-1, 3, -1, -1)
        with torch.no_grad(), unmixed(images.device):
            if self._is_xfeat:
                views = self.detector.detectAndCompute(images, count)
            else:
                self.detector.dkd.n_limit = count
                views = [vars(view) for view in self.detector(images)]
        keypoints, descriptors = (
            pad_sequence([view[name].float() for view in views], batch_first=True)
            for name in ("keypoints", "descriptors")
        )
        positions = self.positions(keypoints, images.shape[2], images.shape[3])
        return Detections(keypoints, descriptors.any(-1), positions, (), descriptors)

    def describe(self, found: Detections, tokens: Tensor | None) -> Tensor:
        assert found.descriptors is not None
        return self.project(found.descriptors.to(self.project.weight.dtype))

    def cast(self, dtype: torch.dtype) -> None:
        self.project.to(dtype)
