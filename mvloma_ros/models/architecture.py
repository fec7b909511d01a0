"""The sizes of a model. Every checkpoint carries its own."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from mvloma_ros.errors import InputError


@dataclass(frozen=True)
class Architecture:
    """The defaults are those of `mvloma-s`."""

    __pydantic_config__: ClassVar[dict[str, Any]] = {
        "extra": "forbid",
        "use_attribute_docstrings": True,
    }

    backbone: Literal["dinov2-small", "none"] = "dinov2-small"
    """The frozen backbone."""
    backbone_layers: int = 8
    """How many of the backbone's layers run."""
    backbone_tokens: int = 432
    """About how many patches the backbone cuts an image into."""
    channels: int = 32
    """Channels of the convolutional pyramid at stride 2; twice that at 4, four times beyond."""
    width: int = 128
    """Size of a descriptor."""
    layers: int = 1
    """Layers of the star matcher."""
    heads: int = 1
    """Attention heads."""
    head_width: int = 64
    """Size of one attention head."""
    consensus: bool = True
    """Assign twice, the second time guided by nearby matches and by the star's other edges."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if type(value) is int and value < 1:
                raise InputError(f"{name} must be at least 1, not {value}")
        if self.head_width % 2:
            raise InputError(f"head_width must be even, not {self.head_width}")
