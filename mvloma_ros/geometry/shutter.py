"""How much rolling shutter a star shows. Nobody has to say what kind of camera it is.

The shutters' twists are drawn from one normal law, whose spread the matches decide. A global
shutter gives next to none. Where the matches cannot tell, the uncertainty goes into the covariance.
"""

from dataclasses import dataclass

import numpy as np

from mvloma_ros.core.pose import Array

# Errors of nearby matches are not independent: this many count as one.
_CORRELATION = 2.0
# Radians over one focal length of rows: from nothing to a fast turn of a webcam.
_SPREADS = np.geomspace(1e-4, 0.03, 24)
_TYPICAL = 0.005
# A hand-held camera's translation, in scene depths, for each radian that it turns.
_TRAVEL = 0.5
# A steady motion during the readout is itself a guess. This share of the spread is left over.
_UNMODELLED = 0.4
# What a good calibration leaves over, in radians.
_CALIBRATION = 3e-4


def shutter_information(spreads: Array, depths: Array) -> Array:
    """[V, 6] of the twists of views with those spreads and scene depths."""
    sizes = np.repeat(np.column_stack([_TRAVEL * depths, np.ones(len(depths))]), 3, axis=1)
    return _CORRELATION / (sizes * spreads[:, None]) ** 2


@dataclass(frozen=True)
class ShutterPrior:
    sizes: Array
    """[6 (E + 1)]: the deviation of each part of the shutters' twists, at a spread of 1."""
    likely: float = _TYPICAL
    """The spread to estimate with."""
    cautious: float = _TYPICAL
    """The spread to give covariances with: the root of its expected square."""
    complexity: float = 0.0
    """What the freedom of that spread adds to a fit's cost."""

    @classmethod
    def initial(cls, views: int, inverse_depth: float) -> "ShutterPrior":
        return cls(np.tile(np.repeat([_TRAVEL / inverse_depth, 1.0], 3), views))

    def information(self, spread: float) -> Array:
        return _CORRELATION / (self.sizes * spread) ** 2

    @property
    def pose_floor(self) -> Array:
        """[6, 6]: what no number of matches takes out of a pose's covariance."""
        angle = np.hypot(_UNMODELLED * self.likely, _CALIBRATION)
        return np.diag((angle * self.sizes[:6] / np.repeat([_TRAVEL, 1], 3)) ** 2)

    @property
    def strained(self) -> bool:
        """Whether the fit asks for more than a shutter gives, and so hides some other error."""
        return bool(self.likely > 0.95 * _SPREADS[-1])

    def cost(self, shutters: Array) -> float:
        return float(self.information(self.likely) @ shutters.ravel() ** 2) + self.complexity

    def updated(self, reduced: Array, gradient: Array, shutters: Array) -> "ShutterPrior":
        """Weigh each spread by its evidence, with poses, depths and twists integrated out.

        `reduced` and `gradient` are normal equations whose last unknowns are the twists.
        """
        first = len(gradient) - len(self.sizes)
        mixed = reduced[first:, :first]
        through_poses = np.linalg.solve(
            reduced[:first, :first] + 1e-6 * np.eye(first),
            np.column_stack([mixed.T, gradient[:first]]),
        )
        matrix = reduced[first:, first:] - mixed @ through_poses[:, :-1]
        pull = matrix @ shutters.ravel() - gradient[first:] + mixed @ through_poses[:, -1]
        strengths, axes = np.linalg.eigh(matrix * np.outer(self.sizes, self.sizes) / _CORRELATION)
        strengths = np.maximum(strengths, 0)
        pulls = (pull * self.sizes / _CORRELATION) @ axes
        freedom = 1 + np.outer(_SPREADS**2, strengths)
        log_evidence = ((np.outer(_SPREADS, pulls) ** 2 / freedom) - np.log(freedom)).sum(1) / 2
        chance = np.exp(log_evidence - log_evidence.max())
        chance /= chance.sum()
        likely = float(np.exp(chance @ np.log(_SPREADS)))
        complexity = _CORRELATION * float(np.log1p(likely**2 * strengths).sum())
        return ShutterPrior(self.sizes, likely, float(chance @ _SPREADS**2) ** 0.5, complexity)
