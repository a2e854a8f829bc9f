"""Where a factored prediction is made dense: in the processor's cache, or on a GPU."""

from collections.abc import Iterator

import torch
from torch import Tensor

from flowuq.numerics.chunks import row_chunks
from flowuq.numerics.factors import ALL
from flowuq.uncertainty.distribution import Distribution

TILE_VALUES, LINE_VALUES = 2**19, 16
GPU_VALUES = 2**26
"""A smaller result is done before a GPU would have started."""


def device_for(values: int) -> torch.device:
    """For a result with that many values in each of its fields."""
    return torch.device("cuda" if values >= GPU_VALUES and torch.cuda.is_available() else "cpu")


def tiles(
    prediction: Distribution, points: int, device: torch.device
) -> Iterator[tuple[slice, Distribution]]:
    """Stretches of its `points`, each with the marginal distributions there."""
    size = prediction.weights.numel()
    if prediction.is_factored and device.type != "cpu":
        yield ALL, prediction.to(device)
    elif prediction.is_factored and size * points > TILE_VALUES:
        # An odd number of cache lines. With a power of two, rows evict each other: 5 times slower.
        width = LINE_VALUES * (TILE_VALUES // (size * LINE_VALUES) | 1)
        for stretch in row_chunks(points, 1, width):
            yield stretch, prediction.marginals(points=stretch)
    else:
        yield ALL, prediction


def on_host(values: Tensor) -> Tensor:
    """A GPU copies several times faster into pinned memory, which PyTorch keeps for reuse."""
    if values.is_cpu:
        return values
    return torch.empty(values.shape, dtype=values.dtype, pin_memory=True).copy_(values)
