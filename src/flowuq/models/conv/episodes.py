"""Training batches: stretches of the record, each observed at freshly drawn places."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from flowuq.datamodules.moving import MovingSensors
from flowuq.datamodules.offsets import run_lengths, steps_left
from flowuq.datamodules.problem import Problem
from flowuq.models.conv.augmentation import Augmentation
from flowuq.models.conv.torus import Seen, Torus

if TYPE_CHECKING:
    from flowuq.models.conv.model import Conv

LEAD_IN = 24
"""The steps that a filter runs before its held-out errors count."""
FEWEST_SLOTS, STEPS_TO_LENGTHEN = 16, 50
NOISE_RANGE = 0.02, 2.0
"""Of the extra noise in some episodes, relative to the field's fluctuation."""


class Piece(NamedTuple):
    """A few consecutive steps of each episode of a batch. Every tensor has the batch first."""

    is_first: Tensor
    order: Tensor
    truth: Tensor
    """(steps + 1, values), NaN where unknown. The last frame is for the last forecast."""
    rows: Tensor
    """(steps,): the training row whose error counts, or −1."""
    places: Tensor
    """(steps, count), like the rest."""
    is_read: Tensor
    value: Tensor
    variance: Tensor

    def seen(self, step: int) -> Seen:
        weights = self.is_read[:, step, :, None].float()
        return Seen(
            self.places[:, step, :, None], weights, self.value[:, step], self.variance[:, step]
        )


class Observer(NamedTuple):
    """Who watches an episode: (steps, count) target columns, which are read, and their noise."""

    columns: Tensor
    is_read: Tensor
    std: Tensor


@dataclass(eq=False)
class Episodes:
    """Each place in a batch plays one episode after another."""

    problem: Problem
    settings: "Conv"
    torus: Torus
    augmentation: Augmentation
    fitted: Tensor
    held: Tensor
    """Rising rows, like `fitted`."""

    def __post_init__(self) -> None:
        problem, layout = self.problem, self.problem.examples.layout
        self.count = self.settings.usual_count(problem)
        self.slots = max(FEWEST_SLOTS, math.ceil(self.settings.most_observed * self.count))
        self.sensors = torch.from_numpy(problem.sensors.columns)
        unit = problem.targets.frames.scaling.unit
        reference = torch.from_numpy(problem.noise.reference(problem.snapshots))
        self.std = (problem.noise.typical_level * reference / unit).float()
        self.sensor_std = (
            problem.noise_std * problem.reading_scaling.unit / unit[self.sensors]
        ).float()
        variable = torch.from_numpy(layout.variable_index)
        is_usual = torch.isin(variable, variable[self.sensors]) | (not len(self.sensors))
        self.usual_places = (
            problem.moving.places if problem.moving.count else is_usual.nonzero()[:, 0]
        )
        self.moving = MovingSensors(0 if len(self.sensors) else self.count, self.usual_places)

        self.depth = problem.examples.series.depth
        self.left = steps_left(self._run_lengths(self.fitted))
        """For each fitted row: how many more follow it in its run."""
        self.lags = min(LEAD_IN + 1, problem.history + 1, int(self.depth.max()))
        self.carries = self.lags > 1 and (problem.history >= LEAD_IN or not len(self.sensors))
        """Whether the state lasts. A short `sensors.history` limits it only if there are readings,
        since starting afresh from a window of them would lose the observations."""
        self.longest = self.settings.episode if self.carries else self.lags
        self.steps = min(self.settings.unroll, self.longest, int(self.left.max()) + 1)

    def _run_lengths(self, rows: Tensor) -> Tensor:
        """How many of the rising `rows` end at each, one step after another."""
        return run_lengths((self.depth[rows] == 1) | (rows.diff(prepend=rows[:1]) != 1))

    def batches(self, generator: torch.Generator, steps_before: int) -> Iterator[Piece]:
        """Without end. A new network has little to remember, and learns more in short episodes."""
        longest = min(self.longest, self.steps * (2 + steps_before // STEPS_TO_LENGTHEN))
        players = [
            chain.from_iterable(self._training(longest, generator) for _ in count())
            for _ in range(self.settings.batch_size)
        ]
        return map(_stacked, zip(*players, strict=True))

    def _training(self, longest: int, generator: torch.Generator) -> Iterator[Piece]:
        where, length, kind, oddity = torch.rand(4, generator=generator).tolist()
        steps = min(longest, self.steps * math.ceil(length * longest / self.steps))
        first = int(where * len(self.fitted))
        steps = max(1, min(steps, int(self.left[first]) + 1))
        rows = self.fitted[first : first + min(steps, int(self.left[first])) + 1]
        own = self.settings.own_share * bool(len(self.sensors))
        is_odd = oddity < self.settings.odd_share
        if kind < own:
            observer = self._own(steps)
        else:
            observer = self._fresh(steps, kind > (1 + own) / 2, is_odd, generator)
        if is_odd:
            observer = _impaired(observer, generator)
        return self._pieces(rows, 0, observer, self.augmentation.draw(generator), generator)

    def _own(self, steps: int) -> Observer:
        """The problem's fixed sensors."""
        parts = self.sensors, torch.ones(self.count, dtype=torch.bool), self.sensor_std
        spare = 0, self.slots - self.count
        return Observer(*(functional.pad(part, spare).expand(steps, -1) for part in parts))

    def _fresh(self, steps: int, moves: bool, is_odd: bool, generator: torch.Generator) -> Observer:
        """Random places: as many as usual, or any number of any variable."""
        places = torch.arange(len(self.std)) if is_odd else self.usual_places
        picks = torch.randint(len(places), (steps if moves else 1, self.slots), generator=generator)
        columns = places[picks].expand(steps, -1)
        is_read = torch.arange(self.slots) < (self.slots if is_odd else self.count)
        return Observer(columns, is_read.expand(steps, -1), self.std[columns])

    @cached_property
    def validation(self) -> list[Piece]:
        """The held-out rows, as a batch of stretches that are watched as the test data will be."""
        generator, held, batches = self.problem.generator("validation"), self.held, []
        length = math.ceil(len(held) / self.settings.batch_size) if self.carries else 1
        starts = (self._run_lengths(held) - 1) % length == 0
        stretches = held.tensor_split(starts.nonzero()[1:, 0])
        for first in range(0, len(stretches), 2 * self.settings.batch_size):
            episodes = []
            for stretch in stretches[first : first + 2 * self.settings.batch_size]:
                lead = min(self.lags - 1, int(self.depth[stretch[0]]) - 1)
                rows = torch.arange(int(stretch[0]) - lead, int(stretch[-1]) + 1)
                steps = len(rows)
                observer = (
                    self._own(steps)
                    if len(self.sensors)
                    else self._fresh(steps, True, False, generator)
                )
                episodes.append(list(self._pieces(rows, lead, observer, lambda z: z, generator)))
            for index in range(max(map(len, episodes))):
                idle = episodes[0][0]._replace(rows=torch.full((self.steps,), -1))
                batches.append(_stacked([e[index] if index < len(e) else idle for e in episodes]))
        return batches

    def _pieces(
        self,
        rows: Tensor,
        lead: int,
        observer: Observer,
        move: Callable[[Tensor], Tensor],
        generator: torch.Generator,
    ) -> Iterator[Piece]:
        """An episode over consecutive `rows`, whose errors count after the first `lead`."""
        torus, size, steps = self.torus, self.steps, len(observer.columns)
        order = torus.order(torus.random_offset(generator))
        noise = observer.std * self.problem.noise.draw(observer.std.shape, generator)
        counted = rows[:steps].where(torch.arange(steps) >= lead, -1)
        spare = -steps % size
        counted = functional.pad(counted, (0, spare), value=-1)
        parts = torus.columns[observer.columns], observer.is_read, noise, observer.std.square()
        padded = (functional.pad(part, (0, 0, 0, spare)).split(size) for part in parts)
        for index, (places, is_read, error, variance) in enumerate(zip(*padded, strict=True)):
            now = slice(index * size, (index + 1) * size)
            frames = move(self.problem.targets[rows[now.start : now.stop + 1]]) + torus.lift
            truth = torch.full((size + 1, torus.values), torch.nan)
            truth[: len(frames)].index_copy_(1, torus.columns, frames)
            value = truth[:size].gather(1, places) + error
            is_read = is_read & value.isfinite()
            seen = places, is_read, value.where(is_read, 0), variance
            yield Piece(torch.tensor(index == 0), order, truth, counted[now], *seen)


def _impaired(observer: Observer, generator: torch.Generator) -> Observer:
    """With some sensors dead, and perhaps with pauses or with more noise."""
    (steps, slots), (low, high) = observer.is_read.shape, NOISE_RANGE
    alive, pauses, noisy, loudness = torch.rand(4, generator=generator).tolist()
    is_read = observer.is_read & (torch.rand(slots, generator=generator) < 1.1 * alive)
    is_read = is_read & (torch.rand(steps, 1, generator=generator) > 2 * pauses - 1.25)
    extra = low * (high / low) ** loudness * torch.rand(slots, generator=generator) * (noisy < 0.5)
    return Observer(observer.columns, is_read, observer.std.hypot(extra))


def _stacked(pieces: list[Piece] | tuple[Piece, ...]) -> Piece:
    return Piece(*map(torch.stack, zip(*pieces, strict=True)))
