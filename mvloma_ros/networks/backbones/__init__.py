"""The frozen backbones that ship with us."""
