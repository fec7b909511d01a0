"""The map of landmarks: association, bundle adjustment, and the upkeep of keyframes."""
