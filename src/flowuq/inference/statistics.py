"""Any function of the field, with error bars: samples are drawn and reduced a window at a time."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from flowuq.errors import FlowUQError
from flowuq.inference.assimilation import Correction
from flowuq.inference.history import Checked
from flowuq.inference.quantities import check_window, row_labels
from flowuq.inference.results import OutputLayout
from flowuq.numerics.chunks import row_chunks
from flowuq.uncertainty.distribution import Distribution
from flowuq.uncertainty.sampler import Sampler

if TYPE_CHECKING:
    from flowuq.inference.surrogate import Surrogate

Statistic = Callable[[xr.DataArray], Any]
BATCH_VALUES = 2**24


def sampled_statistic(
    surrogate: "Surrogate",
    checked: Checked,
    correction: Correction | None,
    function: Statistic,
    samples: int,
    window: int | None,
    level: float,
) -> xr.Dataset:
    """`mean`, `std`, `lower` and `upper` of `function` over the samples, for each window."""
    if samples < 2:
        raise FlowUQError(f"The number of samples is {samples}. Give at least 2.")
    shape, labels = surrogate.shape, row_labels(checked)
    is_whole = shape.row_name == "trajectory"
    if is_whole and window is not None:
        raise FlowUQError("The function gets each trajectory whole. Leave the window out.")
    length = 1 if is_whole else len(labels) if window is None else window
    check_window(length, len(labels))
    generator = torch.Generator().manual_seed(0)
    batches = [
        _Batch(Sampler(batch.stop - batch.start, generator))
        for batch in row_chunks(samples, length * shape.width, BATCH_VALUES)
    ]
    # Rows past a window's end are held for every sample, so chunks stay small.
    chunks = surrogate.predictions(checked, None, 1 + samples // 16, None, correction)
    starts, summaries = range(0, len(labels) - length + 1, length), []
    windows = _covering((prediction for _, prediction in chunks), length)
    for start, predictions in zip(starts, windows, strict=False):
        empty = _empty_window(shape, labels[start : start + length])
        results = []
        for batch in batches:
            for sample in batch.next_rows(predictions, length):
                field = sample.new_empty(length, shape.step_count, *shape.frame.shape)
                shape.on_grid(sample.view(length, shape.step_count, -1), out=field)
                results.append(function(empty.copy(False, field.numpy().reshape(empty.shape))))
        summaries.append(_summary(results, level))
    for _ in chunks:  # Observations are counted as they are used.
        pass
    if window is None and not is_whole:
        return summaries[0]
    joined = xr.concat(summaries, shape.row_name, coords="minimal", compat="override", join="exact")
    return joined.assign_coords({shape.row_name: labels[starts]})


class _Batch:
    """Some of the samples, with those of their rows that are drawn but not yet used."""

    def __init__(self, sampler: Sampler) -> None:
        self.sampler = sampler
        self.unused: list[Tensor] = []

    def next_rows(self, predictions: list[Distribution], count: int) -> Tensor:
        """(samples, count, points), after drawing these further `predictions`."""
        drawn = [*self.unused, *map(self.sampler, predictions)]
        rows = torch.cat(drawn) if len(drawn) > 1 else drawn[0]
        self.unused = [rows[count:].clone()] if len(drawn) > 1 else [rows[count:]]
        return rows[:count].transpose(0, 1)


def _covering(chunks: Iterable[Distribution], length: int) -> Iterator[list[Distribution]]:
    """For each window of `length` rows, the further chunks that it needs."""
    needed, rows = [], 0
    for chunk in chunks:
        needed.append(chunk)
        rows += len(chunk)
        while rows >= length:
            yield needed
            needed, rows = [], rows - length


def _empty_window(shape: OutputLayout, labels: np.ndarray) -> xr.DataArray:
    """The dimensions and coordinates that the function sees."""
    empty = shape.frame.expand_dims(dict([shape.steps] if shape.steps else []))
    return empty if shape.row_name == "trajectory" else empty.expand_dims({shape.row_name: labels})


def _summary(results: list[Any], level: float) -> xr.Dataset:
    try:
        values = np.stack([np.asarray(each, dtype=float) for each in results])
    except (TypeError, ValueError):
        values = None
    if values is None or results[0] is None:
        raise FlowUQError(
            f"The function gave a {type(results[0]).__name__}. Return a number, or an array of the "
            "same shape each time."
        )
    like = results[0] if isinstance(results[0], xr.DataArray) else xr.DataArray(values[0])
    lower, upper = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], 0, method="weibull")
    named = {"mean": values.mean(0), "std": values.std(0, ddof=1), "lower": lower, "upper": upper}
    return xr.Dataset({name: (like.dims, each) for name, each in named.items()}, like.coords)
