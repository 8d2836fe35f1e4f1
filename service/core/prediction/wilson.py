"""Wilson's interval for a share, which does not trust a few successes in a row."""

import numpy as np

from askwise.models.features import Floats


def wilson_bounds(
    hits: Floats | float, trials: Floats | float, z: Floats | float
) -> tuple[Floats, Floats]:
    spread = z * np.sqrt(hits * (trials - hits) / np.maximum(trials, 1e-12) + z**2 / 4)
    centre, whole = hits + z**2 / 2, trials + z**2
    return np.asarray((centre - spread) / whole), np.asarray((centre + spread) / whole)
