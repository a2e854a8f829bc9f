"""Fits the tunnel's level to measured polars, with whole airfoils held out."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from scipy.cluster.vq import kmeans2, vq
from torch import Tensor

from flowuq.polars.adapting import as_measured
from flowuq.polars.bands import KNOTS, Estimate, Tails
from flowuq.polars.fitting.descent import Schedule, laplace_loss, trained
from flowuq.polars.network import Network
from flowuq.polars.tunnel_level import UNITS, Coverage, Situation, TunnelLevel, decoded
from flowuq.polars.xfoil_level import XfoilLevel

FOLDS = 5
SCHEDULE = Schedule(hidden=2, width=24, members=10, steps=700, batch=256, rate=1e-2, decay=0.3)
WEIGHTS = (1, 1, 0.4)  # of lift, drag and moment in the loss
JITTER = 0.1
CLUSTERS = 96


def fit_tunnel_level(
    xfoil: XfoilLevel, table: pd.DataFrame, outlines: Mapping[str, np.ndarray]
) -> tuple[TunnelLevel, Estimate]:
    """The level, and each row as predicted, and given a band, without its airfoil's fold."""
    situation, measured = as_measured(xfoil, table, outlines)
    airfoil = pd.factorize(table["airfoil"])[0]
    fold = np.random.default_rng(0).permutation(airfoil.max() + 1)[airfoil] % FOLDS
    unseen = fold == np.arange(SCHEDULE.members)[:, None] % FOLDS  # (members, cases)
    level = TunnelLevel(
        _network(situation, measured, airfoil, unseen),
        _coverage(situation, np.isfinite(measured), airfoil),
        Tails(np.tile(KNOTS, (3, 1))),
    )
    change, scale = (each.mean(1, where=unseen) for each in level.by_member(situation))
    mean, std = situation.xfoil.mean + change, np.empty_like(scale)
    ratios = (measured - mean) / scale
    for rows in (fold == each for each in range(FOLDS)):
        doubt = _coverage(situation, np.isfinite(measured) & ~rows, airfoil).doubt(situation)
        std[:, rows] = np.hypot(scale * Tails.of(ratios[:, ~rows]).std, doubt)[:, rows]
    return replace(level, tails=Tails.of(ratios)), Estimate(mean, std)


def _network(
    situation: Situation, measured: np.ndarray, airfoil: np.ndarray, unseen: np.ndarray
) -> Network:
    changes = torch.tensor(np.nan_to_num(measured - situation.xfoil.mean) / UNITS).float()
    # An airfoil with four times the points counts twice as much.
    by_airfoil = np.bincount(airfoil)[airfoil] ** -0.5
    counted = np.isfinite(measured)[:, None] & ~unseen
    weights = torch.tensor(counted * by_airfoil / by_airfoil.mean()).float()
    weights *= torch.tensor(WEIGHTS)[:, None, None]

    def loss(network: Network, state: Tensor, cases: Tensor) -> Tensor:
        change, log_scale = map(torch.stack, decoded(*network.heads[0](state)))
        errors = change - changes[:, None, cases]
        losses = laplace_loss(errors, 2 * torch.tanh(log_scale / 2) - 0.7, care=0.7)
        return (weights[..., cases] * losses).mean()

    return trained(situation.features, [6], loss, SCHEDULE, JITTER)


def _coverage(situation: Situation, known: np.ndarray, airfoil: np.ndarray) -> Coverage:
    """`known` is (3, cases). An airfoil counts in a cluster where it has a few points."""
    places = situation.places[0].T
    centres, _ = kmeans2(places[known.any(0)][::4], CLUSTERS, minit="++", seed=0)
    points = np.zeros((3, CLUSTERS, airfoil.max() + 1))
    np.add.at(points, (slice(None), vq(places, centres)[0], airfoil), known)
    return Coverage(centres, np.minimum(points / 3, 1).sum(2))
