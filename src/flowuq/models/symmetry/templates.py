"""A few Gaussian templates that, moved by the group, cover the training snapshots.

This is a mixture of factor analysers with a latent transformation:

    field = element(mean_k + modes_k·z + residual),    z ~ N(0, I).

Alignment is by whole cells, so nothing is interpolated: the modes learn what a fraction of a cell
does, along with changes of amplitude and shape.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from flowuq.models.symmetry.group import GridGroup
from flowuq.numerics.pod import leading_modes

SMALLEST_TO_SPLIT = 6
ITERATIONS = 3
LEAST_STD = 1e-4
"""No value is trusted beyond this share of the rms fluctuation."""
LEAST_CONTEXT_STD = 0.02


@dataclass(frozen=True, eq=False)
class Clusters:
    labels: Tensor
    """(rows,), from 0."""
    aligned: Tensor
    """(rows, channels, cells): each field in its cluster's frame, gaps filled by its mean."""


def clusterings(group: GridGroup, fields: Tensor, most: int) -> Iterator[Clusters]:
    """k-means of (rows, channels, cells), up to the group's moves, with 1, 2, 4, … clusters.

    Each round halves every cluster across its widest direction, reassigns, and aligns again.
    """
    spectra = group.spectrum(fields)
    labels = torch.zeros(len(fields), dtype=torch.long)
    boldest = fields[fields.square().nansum((1, 2)).argmax()]
    aligned = group.undo(group.best_elements(spectra, boldest), fields)
    while True:
        count, previous, aligned = int(labels.max()) + 1, aligned, torch.empty_like(fields)
        for label in range(count):
            own = labels == label
            elements = group.best_elements(spectra[own], previous[own].nanmean(0))
            moved = group.undo(elements, fields[own])
            aligned[own] = moved.nanmean(0).nan_to_num().where(moved.isnan(), moved)
        yield Clusters(labels, aligned)
        labels = _reassigned(aligned.flatten(1), _halved(aligned.flatten(1), labels))
        if not count <= labels.max() < most:
            return


def _halved(points: Tensor, labels: Tensor) -> Tensor:
    halved = 2 * labels
    for label in (labels.bincount() >= SMALLEST_TO_SPLIT).nonzero()[:, 0]:
        members = points[labels == label]
        members -= members.mean(0)
        direction = members[members.norm(dim=1).argmax()]
        for _ in range(ITERATIONS):
            direction = (members @ direction).sign() @ members
        halved[labels == label] += members @ direction > 0
    return halved


def _reassigned(points: Tensor, labels: Tensor) -> Tensor:
    for _ in range(ITERATIONS):
        members = (labels == labels.unique()[:, None]).float()
        means = members / members.sum(1, keepdim=True) @ points
        labels = (means.square().sum(1) - 2 * points @ means.T).argmin(1)
    return labels.unique(return_inverse=True)[1]


@dataclass(frozen=True, eq=False)
class Templates:
    """Values are flat over channels × cells."""

    log_share: Tensor
    """(templates,): of the training rows."""
    mean: Tensor
    """(templates, values)."""
    modes: Tensor
    """(templates, values, rank), scaled by their standard deviations."""
    residual: Tensor
    """(templates, values): the variance that the modes leave."""
    context_mean: Tensor
    """(templates, parameters): of what comes with the readings, such as the time stamp."""
    context_variance: Tensor

    @classmethod
    def fit(
        cls, group: GridGroup, clusters: Clusters, context: Tensor, rows: Tensor, rank: int
    ) -> "Templates":
        """One template for each cluster that has some of the boolean `rows`."""
        each = []
        for label in clusters.labels[rows].unique():
            own = rows & (clusters.labels == label)
            count, centre = own.sum(), context[own].mean(0)
            spread = (context[own] - centre).square().mean(0) + LEAST_CONTEXT_STD**2 + 1 / count**2
            factors = _factor_analysis(group, clusters.aligned[own], rank)
            each.append(((count / rows.sum()).log(), *factors, centre.float(), spread.float()))
        return cls(*(torch.stack(parts) for parts in zip(*each, strict=True)))

    @cached_property
    def variance(self) -> Tensor:
        """(templates, values)."""
        return self.residual + self.modes.square().sum(2)

    def log_prior(self, context: Tensor) -> Tensor:
        """(rows, templates), up to a constant, given (rows, parameters)."""
        misfit = (context[:, None] - self.context_mean).square() / self.context_variance
        return self.log_share - (misfit + self.context_variance.log()).sum(2) / 2


def _factor_analysis(group: GridGroup, members: Tensor, rank: int) -> tuple[Tensor, Tensor, Tensor]:
    """Mean, modes and residual variance. Each half's residual is from the other half's modes."""
    mean = members.mean(0)
    # A shift within half a cell has variance 1/12. It counts as one more member, which matters
    # only where members are too few to show it: its slope joins the modes, its curvature is left.
    slopes, curvatures = group.differences(mean)
    residual = (curvatures / 12).square().sum(0).flatten()

    def scatter(some: Tensor) -> Tensor:
        return torch.cat([some - some.mean(0), slopes / math.sqrt(12)]).flatten(1)

    if len(members) > 1:
        halves = members.tensor_split(2)
        for fitted, held in (halves, halves[::-1]):
            axes = leading_modes(scatter(fitted), rank)
            apart = (held - fitted.mean(0)).flatten(1)
            residual += (apart - apart @ axes.T @ axes).square().sum(0)
    axes = leading_modes(scatter(members), rank)
    modes = members.new_zeros(mean.numel(), rank)
    modes[:, : len(axes)] = axes.T * (scatter(members) @ axes.T).norm(dim=0) / len(members) ** 0.5
    return mean.flatten(), modes, residual / len(members) + LEAST_STD**2
