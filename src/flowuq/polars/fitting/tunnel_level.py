"""Fits the tunnel's level to measured polars, with whole airfoils held out."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from scipy.cluster.vq import kmeans2, vq
from torch import Tensor

from flowuq.polars.bands import KNOTS, ErrorQuantiles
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
JITTER, CARE = 0.22, 0.7
OWN_PENALTY = 0.5  # on the square of one wind-tunnel model's own departure, in UNITS
FEWEST_POINTS = 100  # that set a regime's scatter
CLUSTERS = 96


def fit_tunnel_level(
    xfoil: XfoilLevel, table: pd.DataFrame, outlines: Mapping[str, np.ndarray]
) -> TunnelLevel:
    """Each member trains without one fold of the airfoils, and its errors there set the band."""
    situation, measured = as_measured(xfoil, table, outlines)
    airfoil, discrepancy = pd.factorize(table["airfoil"])[0], measured - situation.xfoil.mean
    fold = np.random.default_rng(0).permutation(airfoil.max() + 1)[airfoil] % FOLDS
    unseen = fold == np.arange(SCHEDULE.members)[:, None] % FOLDS  # (members, cases)

    rows, learnt = _with_ordinary_trips(xfoil, table, outlines)
    level = TunnelLevel(
        _network(learnt, discrepancy[:, rows], airfoil[rows], unseen[:, rows]),
        _coverage(situation, np.isfinite(measured), airfoil),
        np.ones((3, 4)),
        ErrorQuantiles(np.tile(KNOTS, (3, 1))),
    )

    held_out = [each.mean(1, keepdims=True, where=unseen) for each in level.by_member(situation)]
    # (3, regimes, cases). A regime that was hardly measured goes by all the points.
    counted = (regimes(situation) > 0.5) & np.isfinite(measured)[:, None]
    counted |= counted.sum(2, keepdims=True) < FEWEST_POINTS
    # The scatter is only part of the band, so its size is found by iteration.
    for _ in range(8):
        ratios = level.loads(situation, *held_out).standardised(measured)
        by_regime = np.where(counted, ratios[:, None], np.nan).reshape(-1, len(table))
        widths = ErrorQuantiles.of(by_regime).std.reshape(3, -1)
        level = replace(level, scatter=(level.scatter * widths).clip(min=0.3))
    return replace(level, tails=ErrorQuantiles.of(ratios))


def _with_ordinary_trips(
    xfoil: XfoilLevel, table: pd.DataFrame, outlines: Mapping[str, np.ndarray]
) -> tuple[np.ndarray, Situation]:
    """Rows and their situations: all, and some clean ones again with a trip, as if it erred alike.

    At high Re the only trip that was measured is coarse roughness round the nose. Without these
    rows, the networks would put its early stall down to any turbulent layer.
    """
    is_clean = (table["trip_top"] == 1) & (table["trip_bottom"] == 1)
    rows = np.flatnonzero(is_clean & (table["re"] >= HIGH_RE))[::3]
    places = 0.02 + 0.5 * np.random.default_rng(0).random(len(rows)) ** 3
    both = pd.concat([table, table.iloc[rows].assign(trip_top=places, trip_bottom=places)])
    return np.r_[: len(table), rows], as_measured(xfoil, both, outlines)[0]


def _network(
    situation: Situation, discrepancy: np.ndarray, airfoil: np.ndarray, unseen: np.ndarray
) -> MirrorNetwork:
    """Each wind-tunnel model was built and set a little wrong, so it has an offset and a slope.

    Those are fitted too and then dropped, or the networks would put them down to its design.
    """
    changes = torch.tensor(np.nan_to_num(discrepancy) / UNITS).float()
    # An airfoil with four times the points counts twice as much.
    by_airfoil = np.bincount(airfoil)[airfoil] ** -0.5
    counted = np.isfinite(discrepancy)[:, None] & ~unseen
    weights = torch.tensor(counted * by_airfoil / by_airfoil.mean()).float()
    weights *= torch.tensor(WEIGHTS)[:, None, None]
    levers, which = torch.tensor(situation.levers).float(), torch.tensor(airfoil)
    lift = torch.tensor(situation.xfoil.mean[0] - 0.5).float()
    own = torch.zeros(airfoil.max() + 1, 2, 3, SCHEDULE.members, requires_grad=True)

    def loss(network: MirrorNetwork, state: Tensor, cases: Tensor) -> Tensor:
        change, log_scale = map(torch.stack, decoded(*network.heads[0](state), levers[:, cases]))
        errors, log_scale = change - changes[:, None, cases], 2 * torch.tanh(log_scale / 2) - 0.7
        offset, slope = own.index_select(0, which[cases]).movedim(0, -1)
        losses = laplace_loss(errors + offset + slope * lift[cases], log_scale.detach(), CARE)
        losses += OWN_PENALTY * (offset**2 + slope**2)
        # A new airfoil's own departure is unknown, so the scale includes it.
        losses += laplace_loss(errors.detach(), log_scale, CARE)
        return (weights[..., cases] * losses).mean()

    return trained(situation.features, [6], loss, SCHEDULE, JITTER, [own])


def _coverage(situation: Situation, known: np.ndarray, airfoil: np.ndarray) -> Coverage:
    """`known` is (3, cases). An airfoil counts in a cluster where it has a few points."""
    places = situation.places[0].T
    centres, _ = kmeans2(places[known.any(0)][::4], CLUSTERS, minit="++", seed=0)
    points = np.zeros((CLUSTERS, airfoil.max() + 1, 3))
    np.add.at(points, (vq(places, centres)[0], airfoil), known.T)
    log_res = pd.Series(situation.log_re).groupby(np.round(situation.log_re / 0.4)).mean()
    return Coverage(centres, np.minimum(points / 3, 1).sum(1).T, log_res.to_numpy()[:, None])
