"""Frozen backbones. A package of yours adds one with these three classes; see docs/models.md."""

from mvloma_ros.models.backbones.interface import Backbone, BackboneKind
from mvloma_ros.models.downloads import WeightsFile

__all__ = ["Backbone", "BackboneKind", "WeightsFile"]
