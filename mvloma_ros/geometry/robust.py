"""The loss of a squared error, in sigmas squared: Cauchy's, cut off."""

import numpy as np

from mvloma_ros.core.pose import Array

# The errors at which a match's weight is halved, and beyond which it has none.
_KNEE = 4.0
_CUTOFF = 64.0


def robust_cost(squared_errors: Array, slack: float = 1.0) -> float:
    """Near zero it is the sum of squares. `slack` widens the loss, for a rough first fit."""
    knee = _KNEE * slack
    return float(knee * np.log1p(np.minimum(squared_errors, _CUTOFF * slack) / knee).sum())


def robust_weights(squared_errors: Array, slack: float = 1.0) -> Array:
    return (squared_errors < _CUTOFF * slack) / (1 + squared_errors / (_KNEE * slack))
