"""Weighted sums of the predicted field, and their means over time, as a small table."""

from numbers import Integral
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from flowuq.console import note
from flowuq.datamodules.readers.quantities import Quantity
from flowuq.errors import FlowUQError
from flowuq.files.outputs import table_kind
from flowuq.inference.assimilation import Correction
from flowuq.inference.history import Checked
from flowuq.uncertainty.distribution import Distribution
from flowuq.uncertainty.process.model import ErrorProcess
from flowuq.uncertainty.projection import Projected, Projection

if TYPE_CHECKING:
    from flowuq.inference.surrogate import Surrogate

QUANTITY_TABLE = table_kind("table of quantities", "quantity", "mean", "std", "lower", "upper")
MOST_TABLE_ROWS = 50_000_000


def check_window(window: int, rows: int) -> None:
    if not isinstance(window, Integral) or not 1 <= window <= rows:
        raise FlowUQError(
            f"The window is {window}, and there are {rows} steps. "
            f"Give a whole number from 1 to {rows}."
        )


def quantity_table(
    surrogate: "Surrogate",
    checked: Checked,
    correction: Correction | None,
    asked: list[Quantity],
    window: int,
    level: float,
) -> pd.DataFrame:
    """A row for each window, each step within a prediction's row, and each quantity."""
    shape, series = surrogate.shape, checked.series
    # A whole trajectory is one row, so its windows are sums within that row.
    is_whole = shape.row_name == "trajectory"
    check_window(window, shape.step_count if is_whole else len(series))
    within, across = (window, 1) if is_whole else (1, window)
    if (size := len(series) * (shape.step_count // within) * len(asked)) > MOST_TABLE_ROWS:
        raise FlowUQError(
            f"That is {size:,} values, and the most is {MOST_TABLE_ROWS:,}. Ask for fewer "
            "quantities or rows at once, or predict the fields."
        )
    weights = _weights(asked, shape.layout.size, shape.step_count, within)
    single = torch.from_numpy(np.diff(weights.indptr) == 1) & (across == 1)
    projection, parts, exact = None, [], []
    for _, prediction in surrogate.predictions(checked, correction=correction):
        projection = projection or _projection(surrogate, weights, prediction, across)
        parts.append(vars(projection(prediction)).values())
        if single.any():
            exact.append(_at_single_points(prediction, weights[single.numpy()], level))
    assert projection is not None
    rows = Projected(*map(torch.cat, zip(*parts, strict=True)))
    moves = series.moves(torch.arange(len(series)), surrogate.time_step)
    mean, std, coherent_std = projection.window_means(rows, moves, across)

    # A sum of many independent errors is Gaussian, and one of errors that go together is not.
    normal, heavy = (
        each((1 + level) / 2) for each in (NormalDist().inv_cdf, prediction.tails.quantile)
    )
    together = (std / coherent_std).nan_to_num().clamp(max=1).square()
    reach = std * (normal + (heavy - normal) * together)
    least, most = _limits(surrogate, weights)
    lower, upper = (mean - reach).clamp(least, most), (mean + reach).clamp(least, most)
    if exact:
        std[:, single], lower[:, single], upper[:, single] = torch.cat(exact, 1)
    columns = {"mean": mean.clamp(least, most), "std": std, "lower": lower, "upper": upper}
    labels = {shape.row_name: row_labels(checked)[: len(mean) * across : across]}
    if shape.steps:
        name, steps = shape.steps
        labels[name] = steps[: len(steps) // within * within : within]
    labels["quantity"] = np.array([each.name for each in asked], dtype=object)
    places = np.indices([len(each) for each in labels.values()]).reshape(len(labels), -1)
    table = {name: own[at] for (name, own), at in zip(labels.items(), places, strict=True)}
    if series.trajectory is not None and not is_whole:
        table = {"trajectory": series.trajectory[places[0] * across]} | table
    return pd.DataFrame(table | {name: each.numpy().ravel() for name, each in columns.items()})


def row_labels(checked: Checked) -> np.ndarray:
    series = checked.series
    return np.arange(len(series)) if series.time is None else series.time


def _weights(asked: list[Quantity], points: int, steps: int, window: int) -> Any:
    """Sparse, (windows × quantities, steps × points): the means over windows of a row's steps."""
    from scipy import sparse

    entries = (
        np.concatenate(each) for each in zip(*((q.weights, q.columns) for q in asked), strict=True)
    )
    ends = np.cumsum([0, *(len(each.columns) for each in asked)])
    of_frame = sparse.csr_array((*entries, ends), (len(asked), points))
    windows = np.arange(steps) // window == np.arange(steps // window)[:, None]
    return sparse.csr_array(sparse.kron(sparse.csr_array(windows / window), of_frame, "csr"))


def _projection(
    surrogate: "Surrogate", weights: Any, first: Distribution, window: int
) -> Projection:
    process, scaling = first.coherence.process if first.coherence else None, surrogate.row_scaling
    if process is None:
        if first.draw_scores is None and first.correlation is None and surrogate.shape.width > 1:
            raise FlowUQError(
                "This model has no error process, so it does not know how its errors add up. "
                "Train it again with this version of flowuq and the default process settings."
            )
        process = ErrorProcess.of_correlation(torch.ones(1, surrogate.shape.width))
    if process.usual_std is not None:
        return Projection(weights, process, scaling, process.usual_std * scaling.unit)
    if window > 1:
        note(
            "This model does not know how long its errors last, so the bands of its time means are "
            "as wide as those of single steps. Train it again for narrower ones."
        )
    return Projection(weights, process, scaling, first.std[0])


def _at_single_points(prediction: Distribution, weights: Any, level: float) -> Tensor:
    """(3, rows, sums): the std and the interval of sums of one term, as the field has them."""
    points, factor = torch.from_numpy(weights.indices).long(), torch.from_numpy(weights.data)
    std, *ends = (
        each[:, points] * factor for each in (prediction.std, *prediction.interval(level))
    )
    return torch.stack([std.abs(), torch.minimum(*ends), torch.maximum(*ends)])


def _limits(surrogate: "Surrogate", weights: Any) -> tuple[Tensor, Tensor]:
    """The least and the most that each sum can be, in a field that keeps to its bounds."""
    levels = {side: np.full(weights.shape[1], -side * np.inf) for side in (1, -1)}
    levels |= {bound.side: bound.level.double().numpy() for bound in surrogate.bounds}
    rising, falling = weights.maximum(0), weights.minimum(0)
    least, most = (rising @ levels[side] + falling @ levels[-side] for side in (1, -1))
    return torch.from_numpy(least), torch.from_numpy(most)
