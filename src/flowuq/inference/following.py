"""Runs a predictor that carries a state from each row to the next."""

from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor

from flowuq.datamodules.examples import Inputs
from flowuq.datamodules.observations import Observations
from flowuq.datamodules.offsets import window_offsets
from flowuq.inference.assimilation import Correction
from flowuq.models.base import Parts, SequentialPredictor
from flowuq.uncertainty.distribution import Distribution

FEWEST_WITNESSES, MEDIAN_SIZE = 3, 0.6745


class Follower:
    """Takes rows in order, any number at once. A row that follows none starts from its window."""

    def __init__(
        self, predictor: SequentialPredictor, calibrated: Callable[[Distribution], Distribution]
    ) -> None:
        self.predictor, self.calibrated = predictor, calibrated
        self.offsets = window_offsets(predictor.lags - 1)
        self.state: Any = None
        self.depth = 0

    def stretches(
        self,
        inputs: Inputs,
        noise: Tensor,
        depth: Tensor,
        correction: Correction | None,
        first: int,
    ) -> Iterator[tuple[slice, Parts, None]]:
        """As `Conditioner.stretches`, but the parts must be taken in order.

        `depth` is (rows,): each one's step within its run. They are the rows of the `correction`
        from `first` on.
        """

        def advanced(row: int) -> Any:
            state = self._before(inputs[row : row + 1], noise[row], int(depth[row]))
            present = state, inputs.windows[row, 0], noise[row]
            self.state = self.predictor.step(*present)
            if correction and (seen := correction.for_predictor(first + row)):
                prior = self.calibrated(self.predictor.distribution([self.state]))
                believed = correction.believed(seen, prior.mean[0], _allowed(seen, prior))
                self.state = self.predictor.step(*present, believed)
            return self.state

        def parts(rows: slice) -> Distribution:
            return self.predictor.distribution([*map(advanced, range(rows.start, rows.stop))])

        yield slice(0, len(inputs)), parts, None

    def _before(self, row: Inputs, noise: Tensor, depth: int) -> Any:
        """The state one step before a row."""
        steps, self.depth = depth - self.depth, depth
        if self.predictor.carries and self.state is not None and 0 < steps <= row.depth:
            return self.predictor.played(row.windows[0, 1:steps], noise, self.state)
        return self.predictor.played(row.windows[0, 1 : int(row.depth)], noise)


def _allowed(seen: Observations, prior: Distribution) -> Tensor:
    """The (points,) std to judge observations by, widened up to the field's own if most disagree.

    Otherwise a state that has gone astray would refuse the very observations that could mend it.
    """
    std = prior.std[0]
    if len(seen) < FEWEST_WITNESSES:
        return std
    sizes = (seen.value - seen.of(prior.mean[0])).abs() / seen.of(std)
    return std.maximum((std * float(sizes.median()) / MEDIAN_SIZE).clamp(max=1))
