"""kornia's pairwise matchers behind StarMatcher's interface. `make peers` installs them."""

from collections.abc import Sequence
from dataclasses import dataclass
from unittest.mock import patch

import cv2
import numpy as np
import torch
from kornia.feature import ALIKED, LightGlue, XFeat
from torch import Tensor

from benchmarks.peer_weights import weights_files
from mvloma_ros.core.matches import Matches

NAMES = ("XFeat+LighterGlue", "ALIKED+LightGlue")
KEYPOINTS = 1024
MAX_SIZE = 1024
_SIGMA = 0.7  # working pixels; these matchers give no figure of their own


@dataclass(frozen=True)
class PeerFeatures:
    keypoints: np.ndarray
    pixel_size: np.ndarray
    inputs: dict[str, Tensor]

    def __len__(self) -> int:
        return len(self.keypoints)


def _weights(name: str) -> dict[str, Tensor]:
    return torch.load(weights_files()[name], "cpu", weights_only=True)


class Peer:
    """`bf16` applies to the matcher. The extractor stays in fp32, as its keypoints need."""

    uses_colour = True

    def __init__(self, name: str, bf16: bool = False) -> None:
        self.bf16 = bf16
        if name == NAMES[0]:
            self.extractor = XFeat(top_k=KEYPOINTS).eval()
            self.extractor.net.load_state_dict(_weights("xfeat.pt"))
            kind, glue = "xfeat", _weights("xfeat-lighterglue.pt")
        else:
            self.extractor = ALIKED("aliked-n16", max_num_keypoints=KEYPOINTS).eval()
            state = _weights("aliked-n16.pth")
            self.extractor.load_state_dict(state)
            kind = "aliked"
            glue = _weights("aliked_lightglue.pth")
        with patch("kornia.feature.lightglue.load_state_dict_from_url", return_value=glue):
            self.matcher = LightGlue(kind).eval()

    @torch.inference_mode()
    def extract(self, rgb: np.ndarray) -> PeerFeatures:
        full = np.array(rgb.shape[1::-1])
        size = (full * min(1, MAX_SIZE / full.max())).round().astype(int)
        small = cv2.resize(rgb, size.tolist(), interpolation=cv2.INTER_AREA)
        image = torch.from_numpy(small).permute(2, 0, 1)[None] / 255
        if isinstance(self.extractor, XFeat):
            found = self.extractor.detectAndCompute(image)[0]
        else:
            found = vars(self.extractor(image)[0])
        inputs = {name: found[name].float()[None] for name in ("keypoints", "descriptors")}
        inputs["image_size"] = torch.from_numpy(size)[None]
        keypoints = (inputs["keypoints"][0].numpy() + 0.5) * (full / size) - 0.5
        return PeerFeatures(keypoints, full / size, inputs)

    @torch.inference_mode()
    def match(self, center: PeerFeatures, neighbors: Sequence[PeerFeatures]) -> list[Matches]:
        edges = []
        for neighbor in neighbors:
            with torch.autocast("cpu", torch.bfloat16, self.bf16):
                found = self.matcher({"image0": center.inputs, "image1": neighbor.inputs})
            ours, theirs = found["matches"][0].numpy().T
            sigma = np.full(len(ours), _SIGMA * neighbor.pixel_size.mean())
            pixels = center.keypoints[ours], neighbor.keypoints[theirs]
            edges.append(Matches(ours, theirs, *pixels, found["scores"][0].float().numpy(), sigma))
        return edges
