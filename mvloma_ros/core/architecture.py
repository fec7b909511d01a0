"""The parts and sizes of a model. Every checkpoint carries its own."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from mvloma_ros.core.errors import InputError


@dataclass(frozen=True)
class Architecture:
    """The defaults are those of `mvloma-s`."""

    __pydantic_config__: ClassVar[dict[str, Any]] = {
        "extra": "forbid",
        "use_attribute_docstrings": True,
    }

    extractor: Literal["pyramid", "loma", "aliked", "xfeat"] = "pyramid"
    """What finds and describes keypoints. loma is the paper's: DaD, and VGG with conv refiners."""
    backbone: str = "dinov2-small"
    """The frozen backbone, or none. docs/models.md lists them."""
    backbone_layers: int = 8
    """How many layers of a dinov2 backbone run. Other backbones run whole."""
    backbone_tokens: int = 432
    """pyramid: about how many patches the backbone cuts an image into."""
    channels: int = 32
    """pyramid: channels at stride 2; twice that at 4, four times beyond."""
    image_size: int = 784
    """loma: the side of the square to which the descriptor head and backbone resize an image."""
    descriptor_size: int = 256
    """loma: size of a descriptor."""
    matcher: Literal["star", "lightglue", "loma"] = "star"
    """The last two match pair by pair, as the public checkpoints of those names were trained."""
    width: int = 128
    """Size of a keypoint's token in the matcher."""
    layers: int = 1
    """Layers of the matcher."""
    heads: int = 1
    """Attention heads."""
    head_width: int = 64
    """Size of one attention head."""
    shared_assignment: bool = True
    """One assignment head serves every layer in training, instead of one head a layer."""
    consensus: bool = True
    """Assign twice, the second time guided by nearby matches and by the star's other edges."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if type(value) is int and value < 1:
                raise InputError(f"{name} must be at least 1, not {value}")
        if self.head_width % 2:
            raise InputError(f"head_width must be even, not {self.head_width}")
        if self.image_size < 32:
            raise InputError(f"image_size must be at least 32, not {self.image_size}")
        if self.extractor in ("aliked", "xfeat") and self.backbone != "none":
            raise InputError(f"the {self.extractor} extractor takes no backbone; set it to none")
