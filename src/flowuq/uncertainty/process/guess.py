"""A stand-in for an error process that was never fitted, so that samples still look like fields."""

import torch

from flowuq.console import note
from flowuq.datamodules.layout import Layout
from flowuq.numerics.factors import LowRank
from flowuq.uncertainty.distribution import Distribution
from flowuq.uncertainty.process.model import Dynamics, ErrorProcess, LocalPart
from flowuq.uncertainty.process.places import in_ranges, places_of

RANGE, POWER = 0.1, 1.5
"""Of the local part's correlation, whose range is a share of the domain."""


def guessed_process(raw: Distribution, layout: Layout, steps: int) -> ErrorProcess | None:
    """From the first row of an uncalibrated prediction. None if that needs no process.

    Its modes err independently, each by its own std, and what they leave out is smooth. Nothing
    lasts from one row to the next.
    """
    width, loc = steps * layout.size, raw.held("loc")
    if width == 1 or raw.draw_scores or raw.generate or raw.correlation is not None:
        return None
    note(
        "This model has no error process, so how its samples hang together is a guess. Train it "
        "again with the default process settings for samples whose sums and spectra hold."
    )
    patterns = torch.zeros(width, 1)
    if isinstance(loc, LowRank) and raw.coefficients:
        patterns = (loc.maps.values.T * raw.coefficients.std[0] / raw[:1].std.T).float()
    left = (1 - patterns.square().sum(1)).clamp(min=0).sqrt()
    local = LocalPart(left, in_ranges(*places_of(layout, steps), RANGE), POWER)
    return ErrorProcess(patterns, Dynamics.forgetful(patterns.shape[1]), local)
