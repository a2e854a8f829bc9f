"""Fits the tunnel's level to measured polars, with whole airfoils held out."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from scipy.cluster.vq import kmeans2, vq
from torch import Tensor

from flowuq.polars.bands import KNOTS, USUAL, ErrorQuantiles
from flowuq.polars.fitting.descent import Schedule, laplace_loss, trained
from flowuq.polars.network import MirrorNetwork
from flowuq.polars.own_tunnel import as_measured
from flowuq.polars.tunnel_level import (
    HIGH_RE,
    UNITS,
    Coverage,
    Situation,
    TunnelLevel,
    decoded,
    regimes,
)
from flowuq.polars.xfoil_level import XfoilLevel

FOLDS = 5
SCHEDULE = Schedule(hidden=2, width=16, members=10, steps=800, batch=256, rate=1e-2, decay=0.55)
WEIGHTS = (1, 1.2, 0.3)  # of lift, drag and moment in the loss
JITTER = 0.22
CLUSTERS = 96


def fit_tunnel_level(
    xfoil: XfoilLevel, table: pd.DataFrame, outlines: Mapping[str, np.ndarray]
) -> TunnelLevel:
    """Each member trains without one fold of the airfoils, and its errors there set the band."""
    situation, measured = as_measured(xfoil, table, outlines)
    airfoil, discrepancy = pd.factorize(table["airfoil"])[0], measured - situation.xfoil.mean
    fold = np.random.default_rng(0).permutation(airfoil.max() + 1)[airfoil] % FOLDS
    unseen = fold == np.arange(SCHEDULE.members)[:, None] % FOLDS  # (members, cases)

    rows, features = _with_ordinary_trips(xfoil, table, outlines)
    level = TunnelLevel(
        _network(features, discrepancy[:, rows], airfoil[rows], unseen[:, rows]),
        _coverage(situation, np.isfinite(measured), airfoil),
        np.ones((3, 2)),
        ErrorQuantiles(np.tile(KNOTS, (3, 1))),
    )

    change, scale = (each.mean(1, where=unseen) for each in level.by_member(situation))
    errors, doubt = discrepancy - change, level.coverage.doubt(situation)
    # Each point asks for the least scatter that, with the facility's doubt, would hold it.
    asked = np.sqrt(np.maximum(np.square(errors / KNOTS[USUAL]) - doubt**2, 0)) / scale
    sides = [side if side.any() else ~side for side in regimes(situation) > 0.5]
    scatter = np.transpose([np.nanquantile(asked[:, side], 0.95, axis=1) for side in sides])
    scatter = scatter.clip(min=0.3)
    std = np.hypot(scatter @ regimes(situation) * scale, doubt)
    return replace(level, scatter=scatter, tails=ErrorQuantiles.of(errors / std))


def _with_ordinary_trips(
    xfoil: XfoilLevel, table: pd.DataFrame, outlines: Mapping[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Rows and their features: all, and some clean ones again with a trip, as if it erred alike.

    At high Re the only trip that was measured is coarse roughness round the nose. Without these
    rows, the networks would put its early stall down to any turbulent layer.
    """
    is_clean = (table["trip_top"] == 1) & (table["trip_bottom"] == 1)
    rows = np.flatnonzero(is_clean & (table["re"] >= HIGH_RE))[::3]
    places = 0.02 + 0.5 * np.random.default_rng(0).random(len(rows)) ** 3
    both = pd.concat([table, table.iloc[rows].assign(trip_top=places, trip_bottom=places)])
    return np.r_[: len(table), rows], as_measured(xfoil, both, outlines)[0].features


def _network(
    features: np.ndarray, discrepancy: np.ndarray, airfoil: np.ndarray, unseen: np.ndarray
) -> MirrorNetwork:
    changes = torch.tensor(np.nan_to_num(discrepancy) / UNITS).float()
    # An airfoil with four times the points counts twice as much.
    by_airfoil = np.bincount(airfoil)[airfoil] ** -0.5
    counted = np.isfinite(discrepancy)[:, None] & ~unseen
    weights = torch.tensor(counted * by_airfoil / by_airfoil.mean()).float()
    weights *= torch.tensor(WEIGHTS)[:, None, None]

    def loss(network: MirrorNetwork, state: Tensor, cases: Tensor) -> Tensor:
        change, log_scale = map(torch.stack, decoded(*network.heads[0](state)))
        errors = change - changes[:, None, cases]
        losses = laplace_loss(errors, 2 * torch.tanh(log_scale / 2) - 0.7, care=0.7)
        return (weights[..., cases] * losses).mean()

    return trained(features, [6], loss, SCHEDULE, JITTER)


def _coverage(situation: Situation, known: np.ndarray, airfoil: np.ndarray) -> Coverage:
    """`known` is (3, cases). An airfoil counts in a cluster where it has a few points."""
    places = situation.places[0].T
    centres, _ = kmeans2(places[known.any(0)][::4], CLUSTERS, minit="++", seed=0)
    points = np.zeros((CLUSTERS, airfoil.max() + 1, 3))
    np.add.at(points, (vq(places, centres)[0], airfoil), known.T)
    log_res = pd.Series(situation.log_re).groupby(np.round(situation.log_re / 0.4)).mean()
    return Coverage(centres, np.minimum(points / 3, 1).sum(1).T, log_res.to_numpy()[:, None])
