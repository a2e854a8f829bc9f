"""How far a row is from the training record: in its readings, and in time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from flowuq.datamodules import times
from flowuq.numerics.chunks import row_chunks
from flowuq.numerics.factors import times_rows
from flowuq.numerics.repeats import gap_patterns, runs
from flowuq.numerics.sampling import stratified_indices
from flowuq.numerics.whitening import whitening_of
from flowuq.uncertainty.distribution import Distribution

MOST_ROWS, MOST_SENSORS = 1024, 128
NEIGHBOURS = 2
# Added to the covariance of standardised readings, so that faint patterns do not decide.
RIDGE = 0.1


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Training readings, to measure how far others are from the nearest of them."""

    sensors: Tensor
    """Which of the model's sensors are compared."""
    readings: Tensor
    """(rows, those sensors), standardised."""

    @cached_property
    def _covariance(self) -> Tensor:
        centred = self.readings - self.readings.mean(0)
        return centred.T @ centred / len(centred) + RIDGE * torch.eye(len(self.sensors))

    def _nearest(self, read: Tensor, noise: Tensor) -> Callable[[Tensor], Tensor]:
        """`distance` for (rows, sensors that were `read`) values with this noise."""
        whitening = whitening_of((self._covariance + noise.diag())[read][:, read])
        whitening = whitening.T / len(whitening) ** 0.5
        known = self.readings[:, read] @ whitening
        return partial(_to_nearest, whitening, (-2 * known.T).contiguous(), known.square().sum(1))

    @cached_property
    def sound(self) -> Callable[[Tensor], Tensor]:
        """The same where all of `sensors` were read, with no more noise than in training."""
        return self._nearest(torch.ones_like(self.sensors).bool(), 0 * self.readings[0])

    def distance(self, readings: Tensor, noise: Tensor) -> Tensor:
        """(rows,): the squared Mahalanobis distance to the nearest few, for each sensor read.

        `readings` and their extra `noise` variance are (rows, sensors). With none read it is NaN.
        """
        readings, noise = readings[:, self.sensors], noise[:, self.sensors]
        found = torch.full((len(readings),), torch.nan)
        for stretch in runs(noise):
            for rows, missing in gap_patterns(readings[stretch]):
                rows, extra, read = rows + stretch.start, noise[stretch.start], ~missing
                if read.any():
                    is_sound = read.all() and not extra.any()
                    nearest = self.sound if is_sound else self._nearest(read, extra)
                    found[rows] = nearest(readings[rows][:, read])
        return found


def _to_nearest(whitening: Tensor, slopes: Tensor, squares: Tensor, values: Tensor) -> Tensor:
    """|x − k|² = |k|² − 2k·x + |x|², of which the last is the same for every training row k."""
    own = values @ whitening
    nearest = squares.addmm(own, slopes).topk(min(NEIGHBOURS, len(squares)), largest=False).values
    return nearest.mean(1).add_(own.square_().sum(1)).float().clamp_(min=0)


@dataclass(frozen=True, eq=False)
class Unfamiliarity:
    """variance ← variance · (1 − share + share · distance / usual): wider for new readings."""

    neighbours: Neighbours
    usual: float
    """The mean distance of a held-out row from the other blocks."""
    least: float
    """Rows nearer than this were seldom checked, so they get no narrower."""
    share: float

    def __call__(self, readings: Tensor, noise: Tensor) -> Tensor:
        """(rows,): the factor on the standard deviation."""
        return self.factor(self.neighbours.distance(readings, noise))

    def factor(self, distance: Tensor) -> Tensor:
        relative = (distance.clamp(min=self.least) / self.usual).nan_to_num(nan=1.0)
        return (1 - self.share + self.share * relative).sqrt()

    @classmethod
    def fit(
        cls, readings: Tensor, blocks: Tensor, rows: Tensor, sizes: Tensor, most_share: float
    ) -> "tuple[Unfamiliarity | None, Tensor]":
        """The share that best explains the `sizes` of held-out errors in some `rows`, unless 0.

        `readings` and `blocks` are those of every training row. Also returns each one's factor
        when its block is held out.
        """
        sensors = stratified_indices(readings.shape[1], MOST_SENSORS)
        kept = stratified_indices(len(readings), MOST_ROWS)
        distance = torch.empty(len(readings))
        for block in blocks.unique():
            others = Neighbours(sensors, readings[kept[blocks[kept] != block]][:, sensors])
            held = (blocks == block).nonzero()[:, 0]
            for chunk in row_chunks(len(held), MOST_ROWS, 2**20):
                own = readings[held[chunk]]
                distance[held[chunk]] = others.distance(own, torch.zeros_like(own))
        usual, least = float(distance[rows].mean()) + 1e-12, float(distance[rows].quantile(0.25))
        neighbours = Neighbours(sensors, readings[kept][:, sensors])
        shares = np.linspace(0, most_share, 9).tolist()
        best = min(
            (cls(neighbours, usual, least, share) for share in shares),
            key=lambda each: float((sizes / each.factor(distance[rows])).log().var()),
        )
        return best if best.share else None, best.factor(distance)


def widened(raw: Distribution, factor: Tensor) -> Distribution:
    """With each row's scale multiplied by its (rows,) factor."""
    return raw.changed(scale=times_rows(raw.held("scale"), factor[:, None, None]))


@dataclass(frozen=True, eq=False)
class Period:
    """When the training record was taken."""

    ends: np.ndarray
    """Its first and last time."""
    longest_horizon: float

    def horizon(self, time: np.ndarray | None) -> Tensor | None:
        """(rows,): how far outside the record each time is, in its lengths; NaN if within it.

        A time within it may as well be on the clock of another run, so it tells nothing.
        """
        if time is None or not times.are_alike(time, self.ends):
            return None
        return self.after(torch.from_numpy(times.since(time, self.ends[0])))

    def after(self, elapsed: Tensor) -> Tensor:
        """The same, from the time since the record began."""
        beyond = ((elapsed / times.intervals(self.ends)[0] - 0.5).abs() - 0.5).float()
        return beyond.clamp(max=self.longest_horizon).where(beyond > 0, torch.nan)


@dataclass(frozen=True, eq=False)
class Remoteness:
    """What a model keeps of its training record, to tell how far from it a row is."""

    unfamiliarity: Unfamiliarity | None = None
    period: Period | None = None

    def __call__(self, readings: Tensor, noise: Tensor, time: np.ndarray | None) -> Tensor:
        """(rows, 2): the factor on the std, and the horizon, which is NaN where it is unknown."""
        found = torch.tensor([1.0, torch.nan]).repeat(len(readings), 1)
        if self.unfamiliarity:
            found[:, 0] = self.unfamiliarity(readings, noise)
        if self.period and (horizon := self.period.horizon(time)) is not None:
            found[:, 1] = horizon
        return found

    def of_sound(self, readings: Tensor, horizon: Tensor) -> Tensor:
        """The same for readings without gaps or added noise, with no branch on their values."""
        factor = torch.ones(len(readings))
        if unfamiliarity := self.unfamiliarity:
            neighbours = unfamiliarity.neighbours
            compared = readings.index_select(1, neighbours.sensors)
            factor = unfamiliarity.factor(neighbours.sound(compared))
        return torch.stack([factor, horizon], 1)
