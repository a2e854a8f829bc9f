"""What tests of error bars share."""

import numpy as np


def coverage(result, truth):
    """The share of the known `truth` between `lower` and `upper`, which have its shape."""
    truth = np.asarray(truth)
    inside = (result["lower"].values <= truth) & (truth <= result["upper"].values)
    return float(inside[np.isfinite(truth)].mean())
