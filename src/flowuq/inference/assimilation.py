"""A model's predictions, corrected by observations through its error process."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from flowuq.console import note
from flowuq.datamodules.observations import Observations
from flowuq.errors import FlowUQError
from flowuq.models.base import SequentialPredictor
from flowuq.numerics.factors import dense
from flowuq.uncertainty.calibration import Calibration
from flowuq.uncertainty.distribution import Distribution
from flowuq.uncertainty.process.filtering import Estimate, Smoother

if TYPE_CHECKING:
    from flowuq.inference.surrogate import Surrogate

Chunk = tuple[slice, Distribution]


@dataclass(eq=False)
class Correction:
    """The observations for some rows, to be applied to those rows' predictions."""

    assimilation: "Assimilation"
    observations: Observations
    """In physical units. Their steps count the rows."""
    moves: list[int]
    """(rows,): the steps from the row before to each row, or 0 where a new record starts."""
    time: np.ndarray | None
    """(rows,), where the predictions were told it."""
    outside: int = 0
    """How many more were given, but do not lie in the field."""
    gross: int = 0

    def __call__(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        yield from self.assimilation.take(chunks, self)
        yield from self.assimilation.flush()

    def for_predictor(self, row: int) -> Observations:
        """A row's observations that the predictor takes itself, standardised."""
        return self._shared(row, True)

    def for_process(self, row: int) -> Observations:
        return self._shared(row, False)

    def _shared(self, row: int, is_direct: bool) -> Observations:
        seen, scaling = self.observations.at_step(row), self.assimilation.scaling
        if (capacity := self.assimilation.capacity) or is_direct:
            # At random, since a table's order may follow a track or a row of the grid.
            turn = torch.randperm(len(seen), generator=torch.Generator().manual_seed(0))
            seen = seen[(turn < capacity) == is_direct]
        unit = scaling.unit[seen.columns[:, 0]]
        value = (seen.value - seen.of(scaling.centre)) / unit
        return replace(seen, value=value, variance=seen.variance / unit.square())

    def believed(self, seen: Observations, mean: Tensor, std: Tensor) -> Observations:
        """Standardised observations without their gross errors, which it counts.

        A gross error is also larger than the field's own fluctuation, so that a very precise model
        does not refuse ordinary observations.
        """
        expected = (seen.of(std).square() + seen.variance).sqrt()
        largest = (self.assimilation.smoother.process.largest_error * expected).clamp(min=1)
        kept = seen[(seen.value - seen.of(mean)).abs() <= largest]
        self.gross += len(seen) - len(kept)
        return kept

    def counts(self) -> dict[str, int]:
        """Once it is applied: the attributes of the result."""
        used, left_out = len(self.observations) - self.gross, self.outside + self.gross
        return {"observations_used": used, "observations_left_out": left_out}

    def report(self) -> None:
        """Once it is applied: a note of any that were left out."""
        given, left_out = len(self.observations) + self.outside, self.outside + self.gross
        reasons = {
            "outside the domain or on masked points": self.outside,
            "grossly unlike the prediction": self.gross,
        }
        if left_out:
            why = " and ".join(f"{count:,} {reason}" for reason, count in reasons.items() if count)
            advice = " Check the columns and their units." * (2 * left_out > given)
            note(f"Left out {left_out:,} of {given:,} observations: {why}.{advice}")


class Assimilation:
    """Takes calibrated, standardised predictions in order of time, any number of rows at once.

    Each chunk comes back, given the observations, once its later steps are in.
    """

    def __init__(self, surrogate: "Surrogate", future: int) -> None:
        """The readings round a later observation are later still, so the two share `future`."""
        if surrogate.process is None or surrogate.clock is None:
            raise FlowUQError(
                "This model has no error process that can use observations. Train it again with "
                "this version of flowuq, task=field, held-out data and the default process."
            )
        self.surrogate, self.scaling = surrogate, surrogate.target_scaling
        predictor = surrogate.predictor
        self.capacity = predictor.capacity if isinstance(predictor, SequentialPredictor) else 0
        self.smoother = Smoother(surrogate.process, future - min(surrogate.ahead, future // 2))
        self.state = self.smoother.init()
        self.waiting: deque[tuple[slice, Distribution, Tensor]] = deque()
        self.updates: list[tuple[Tensor, ...]] = []

    def take(self, chunks: Iterable[Chunk], correction: Correction) -> Iterator[Chunk]:
        for rows, prediction in chunks:
            scale = self._scale(
                prediction, None if correction.time is None else correction.time[rows]
            )
            self.waiting.append((rows, prediction, scale))
            each = zip(range(rows.start, rows.stop), prediction.mean, scale, strict=True)
            for row, mean, std in each:
                if not (moves := correction.moves[row]):
                    yield from self.flush()
                    self.state = self.smoother.init()
                if moves > 1:
                    self.state, estimates = self.smoother.pause(self.state, moves - 1)
                    yield from self._completed(estimates)
                seen = correction.believed(correction.for_process(row), mean, std)
                self.state, estimates = self.smoother.step(self.state, _of_errors(seen, mean, std))
                yield from self._completed(estimates)

    def flush(self) -> Iterator[Chunk]:
        """The chunks that still wait, from the steps so far."""
        self.state, estimates = self.smoother.pause(self.state, 0)
        return self._completed(estimates)

    def _scale(self, prediction: Distribution, time: np.ndarray | None) -> Tensor:
        """The std as the process knew it: a band's growth with time would warp the patterns."""
        calibration, period = self.surrogate.calibration, self.surrogate.remoteness.period
        if period is None or not isinstance(calibration, Calibration):
            return prediction.std
        grown = dense(calibration.factor_at(period.horizon(time))).view(-1, len(calibration.factor))
        return prediction.std * (calibration.factor / grown)

    def _completed(self, estimates: list[Estimate]) -> Iterator[Chunk]:
        self.updates += [(*each.shift_and_factor(), each.covariance.float()) for each in estimates]
        while self.waiting and len(self.updates) >= (count := len(self.waiting[0][1])):
            rows, prediction, scale = self.waiting.popleft()
            shift, factor, posterior = map(torch.stack, zip(*self.updates[:count], strict=True))
            del self.updates[:count]
            if prediction.coherence:
                coherence = replace(
                    prediction.coherence, posterior=self._with_drift(posterior, factor)
                )
                prediction = replace(prediction, coherence=coherence)
            yield rows, _updated(prediction, shift.mul_(scale), factor)

    def _with_drift(self, posterior: Tensor, factor: Tensor) -> Tensor:
        """Each region's lasting bias narrows as the bands there do, by (rows, points) `factor`."""
        if (drift := self.smoother.process.drift) is None:
            return posterior
        bells = drift.float().square()
        left = factor.square() @ bells / bells.sum(0).clamp(min=1e-30)
        return torch.stack(
            [torch.block_diag(p, s.diag()) for p, s in zip(posterior, left, strict=True)]
        )


def _of_errors(seen: Observations, mean: Tensor, std: Tensor) -> Observations:
    """The same observations as ones of z = (field − mean) / std."""
    return replace(seen, weights=seen.weights * std[seen.columns], value=seen.value - seen.of(mean))


def _updated(prediction: Distribution, shift: Tensor, factor: Tensor) -> Distribution:
    """Moved by `shift` and narrowed by `factor`, both (rows, points)."""
    mean, factor = prediction.mean[:, None], factor[:, None]
    loc = mean + shift[:, None]
    return replace(
        prediction,
        loc=loc.addcmul(prediction.loc - mean, factor) if prediction.is_mixture else loc,
        scale=prediction.scale * factor,
        spread=None if prediction.spread is None else prediction.spread * factor,
        coefficients=None,
    )
