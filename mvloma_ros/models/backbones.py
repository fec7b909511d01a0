"""What a frozen backbone has to provide. A package of yours can add one: see docs/models.md."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor, nn

from mvloma_ros.models.downloads import WeightsFile

__all__ = ["Backbone", "BackboneKind", "WeightsFile"]


class Backbone(nn.Module):
    casts_weights = False
    """Whether its weights may be cast to bf16. If not, it runs under autocast."""

    def encode(self, images: Tensor) -> Tensor:
        """The layers that see one view: RGB [N, 3, H, W] in 0..1 -> [N, C, H / patch, W / patch].

        A keyframe runs them once.
        """
        raise NotImplementedError

    def fuse(self, stars: Tensor) -> Tensor:
        """The layers that see whole stars, centre first: [B, V, C, h, w] -> [B, V, width, h, w]."""
        return stars


@dataclass(frozen=True)
class BackboneKind:
    """All that is known of a backbone before it loads."""

    load: Callable[[Path, int], Backbone]
    """From its file of weights and the architecture's `backbone_layers`."""
    weights: WeightsFile
    width: int
    patch: int = 14
    multi_view: bool = False
    """Whether it has a `fuse`."""
    needs: tuple[str, str] | None = None
    """A module that must be installed, and what to give `pip install` for it."""
