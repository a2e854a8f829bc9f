"""What stays through a whole record to come: a bias from drift, and a size that is misjudged."""

import numpy as np
import torch
from torch import Tensor

from flowuq.datamodules.examples import Frames
from flowuq.numerics.sampling import stratified_indices
from flowuq.uncertainty.held_out import PROBED_POINTS, fit_tails
from flowuq.uncertainty.process.patterns import Taper
from flowuq.uncertainty.process.record import ErrorRecord

REGIONS, FEWEST_REGIONS = 12, 4
# No region's errors count as smaller than this share of the usual ones.
QUIETEST = 0.5
# A trend is judged against the power at these half-cycles a record. It counts from the first
# multiple of that, and in full from the second. By chance the multiple is about 1.3.
CHANCE_WAVES, SOME_EVIDENCE, FULL_EVIDENCE = range(4, 13), 3.5, 6.0
TREND_POINTS, TREND_ROWS = 256, 4096


def trend_evidence(frames: Frames) -> float:
    """From 0 to 1: how clearly the field moves over the training record."""
    count, points = frames.shape
    if count < 4 * max(CHANCE_WAVES):
        return 0.0
    rows, some = stratified_indices(count, TREND_ROWS), stratified_indices(points, TREND_POINTS)
    series = torch.as_tensor(np.asarray(frames.values[:, some.numpy()]))[rows].double()
    waves = (
        (torch.pi * (rows + 0.5) / count * torch.tensor([1, *CHANCE_WAVES])[:, None]).cos().double()
    )
    power = (waves @ (series - series.nanmean(0)).nan_to_num()).square()
    ratio = float((power[0] / power[1:].mean(0)).nanmean().nan_to_num())
    return float(np.interp(ratio, [SOME_EVIDENCE, FULL_EVIDENCE], [0, 1]))


def regional_biases(record: ErrorRecord, variance: float) -> Tensor:
    """(points, regions): smooth bells over each variable, whose squares sum to about `variance`.

    The bias has one size in the data's units, so it is a larger share where errors are small.
    """
    variables, bells = record.variable.unique(), []
    for variable in variables:
        own = record.variable == variable
        places = record.places[own]
        some = places[stratified_indices(len(places), PROBED_POINTS)]
        wide = Taper.over(some, max(FEWEST_REGIONS, REGIONS // len(variables)))
        shares = Taper(wide.centres, wide.width / 2).shares(record.places) * own
        relative = shares @ record.usual_std / shares.sum(1) / record.usual_std[own].mean()
        bells.append(shares / relative.clamp(min=QUIETEST).square()[:, None])
    return (variance * torch.cat(bells)).sqrt_().T.half()


def passing_heaviness(record: ErrorRecord) -> float:
    """That of the errors' tails, once each point's size within each block is taken out."""
    parts = [record.errors[record.block == block] for block in record.block.unique()]
    return fit_tails(torch.cat([z / z.abs().nanmean(0) for z in parts]))[0].heaviness
