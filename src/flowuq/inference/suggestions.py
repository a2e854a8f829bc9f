"""The parameters to simulate next."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from flowuq.console import note
from flowuq.datamodules.readers import tables
from flowuq.datamodules.readers.parameters import ParametersLike, given_parameters
from flowuq.errors import FlowUQError
from flowuq.inference.surrogate import Surrogate, load
from flowuq.models.study.design import most_informative
from flowuq.models.study.interpolant import thin_plate
from flowuq.models.study.predictor import StudyPredictor

DRAWN, MOST_CANDIDATES, MOST_SUGGESTED = 1024, 4096, 256
Ranges = Mapping[str, tuple[float, float]]


def suggest(
    model: Surrogate | str | Path,
    count: int = 1,
    *,
    ranges: Ranges | None = None,
    candidates: ParametersLike | None = None,
) -> pd.DataFrame:
    """The `count` runs that would teach a model most, best first: a column for each parameter.

    They lie within the training runs' range, or the (low, high) that `ranges` gives by name. With
    `candidates`, they are rows of that table.
    """
    model = model if isinstance(model, Surrogate) else load(model)
    if model.studied is None:
        raise FlowUQError(
            "This model does not know the parameters of its training runs. Train one with "
            "dataset.parameters and task=trajectory."
        )
    if not 1 <= count <= MOST_SUGGESTED:
        raise FlowUQError(f"The count is {count}. Give 1 to {MOST_SUGGESTED}.")
    if ranges and candidates is not None:
        raise FlowUQError("Give ranges or candidates, not both.")
    names = model.parameter_names[: model.studied.shape[1]]
    scaling = model.parameter_scaling
    centre, unit = scaling.centre[: len(names)], scaling.unit[: len(names)]
    runs = (model.studied - centre) / unit
    interpolant, surprise = thin_plate(runs), torch.ones(len(runs)).double()
    if isinstance(model.predictor, StudyPredictor):
        interpolant, surprise = model.predictor.interpolant.rough(), model.predictor.surprise
    if candidates is None:
        values = _drawn(names, model.studied, ranges or {}, interpolant.growth > 0)
    else:
        values = _listed(names, candidates)
    chosen = most_informative(interpolant, surprise, (values - centre) / unit, count)
    if not chosen:
        raise FlowUQError("Every candidate has been run. Give other candidates or wider ranges.")
    if len(chosen) < count:
        note(f"Only {len(chosen)} candidates have not been run.")
    return pd.DataFrame(values[chosen].numpy(), columns=list(names))


def _drawn(names: tuple[str, ...], studied: Tensor, ranges: Ranges, logarithmic: Tensor) -> Tensor:
    """(rows, parameters), spread evenly over the ranges, and rounded as a person would."""
    if unknown := set(ranges) - set(names):
        raise FlowUQError(f"There is no parameter {min(unknown)}. Use {tables.listed(names)}.")
    shares = torch.quasirandom.SobolEngine(len(names)).draw(DRAWN).double().numpy()
    # Some lie on the edges of the ranges, where a model would otherwise extrapolate.
    shares = (1.1 * shares - 0.05).clip(0, 1)
    for column, (name, known) in enumerate(zip(names, studied.T.numpy(), strict=True)):
        low, high = ranges.get(name, (known.min(), known.max()))
        if not -math.inf < low <= high < math.inf:
            raise FlowUQError(f"The range of {name} is {low} to {high}. Give the lower end first.")
        share = shares[:, column]
        if logarithmic[column] and low > 0:
            values, detail = low * (high / low) ** share, min(low, high - low)
        else:
            values, detail = low + (high - low) * share, high - low
        if detail:
            values = values.round(2 - math.floor(math.log10(detail))).clip(low, high)
        shares[:, column] = values
    return torch.from_numpy(np.unique(shares, axis=0))


def _listed(names: tuple[str, ...], candidates: ParametersLike) -> Tensor:
    table = given_parameters(candidates)
    if len(table) > MOST_CANDIDATES:
        raise FlowUQError(f"There are {len(table):,} candidates. Give at most {MOST_CANDIDATES:,}.")
    columns = [tables.require_column(table, name, "The candidates") for name in names]
    return torch.tensor(table[columns].to_numpy(dtype=float))
