"""What every calibration reads from standardised held-out errors."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from flowuq.datamodules.examples import Targets
from flowuq.datamodules.split import two_or_more
from flowuq.numerics.chunks import row_chunks
from flowuq.numerics.sampling import stratified_indices
from flowuq.uncertainty.distribution import Distribution
from flowuq.uncertainty.tails import Tails

MOST_ERRORS = 2**27
MOST_ROWS = 4096
PROBED_POINTS = 2048


def sampled(
    targets: Targets, blocks: Tensor, most: int = MOST_ERRORS
) -> tuple[Tensor, Tensor, Tensor]:
    """The rows to calibrate on, their blocks, and a sample of the points."""
    rows = (blocks >= 0).nonzero()[:, 0]
    rows = rows[stratified_indices(len(rows), min(MOST_ROWS, max(50, most // targets.width)))]
    shuffled = torch.randperm(targets.width, generator=torch.Generator().manual_seed(0))
    return rows, two_or_more(blocks[rows]), shuffled[:PROBED_POINTS].sort().values


def error_sizes(
    held_out: Callable[[Tensor], Distribution], targets: Targets, blocks: Tensor
) -> tuple[Tensor, Tensor]:
    """Some rows, and the mean size of each one's errors relative to those usual at each point."""
    rows, _, probed = sampled(targets, blocks, MOST_ERRORS // 8)
    chunks = row_chunks(len(rows), targets.width, 2**21)
    z = torch.cat(
        [held_out(rows[c]).normal_scores(targets[rows[c]])[:, probed] for c in chunks]
    ).abs_()
    sizes = (z / z.nanmean(0)).nanmean(1)
    return rows[sizes > 0], sizes[sizes > 0]


def start_up_end(rows: Tensor, sizes: Tensor, share: float) -> int:
    """The row that ends the first `share` of a record, if that errs more than any later part.

    A simulation that is still settling, or a history that is still short, does not come back.
    """
    if (count := int(share * len(rows))) < 2:
        return 0
    opening, *later = sizes.unfold(0, count, count).mean(1).tolist()
    return int(rows[count]) if opening > max(later) else 0


def size_quantile(z: Tensor, level: float) -> float:
    sizes = z[z.isfinite()].abs().numpy()
    return max(float(np.quantile(sizes, min(level, 1.0))), 1e-3) if sizes.size else 1e-3


def fit_tails(z: Tensor, least_outer: float = 0.0) -> tuple[Tails, float]:
    """The tails and the scale whose 50% and 95% intervals hold that share of `z`, or more."""
    # With n values, a new one falls below the k-th largest with probability k / (n + 1).
    outer = max(size_quantile(z, 0.95 * (1 + 1 / z.numel())), least_outer)
    middle = size_quantile(z, 0.5)
    shapes = [Tails(heaviness / 40) for heaviness in range(41)]
    widths = np.array([[shape.quantile(p) for p in (0.75, 0.975)] for shape in shapes])
    best = int(np.abs(widths[:, 1] / widths[:, 0] - outer / middle).argmin())
    return shapes[best], outer / float(widths[best, 1])
