"""The trained filter at work: several views of it, averaged."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial

import torch
from torch import Tensor
from torch.nn import functional

from flowuq.datamodules.examples import Scaling
from flowuq.datamodules.observations import Observations
from flowuq.models.base import SequentialPredictor
from flowuq.models.conv.episodes import Episodes
from flowuq.models.conv.network import Architecture, FilterNetwork, State
from flowuq.models.conv.torus import Seen, Torus
from flowuq.numerics.chunks import row_chunks
from flowuq.uncertainty.distribution import Distribution

DRAWN_VALUES = 2**20


@dataclass(frozen=True, eq=False)
class ConvPredictor(SequentialPredictor[State]):
    """Each view cuts the grid into patches at other places, and so errs a little differently."""

    lags: int
    capacity: int
    carries: bool
    torus: Torus
    sizes: Mapping[str, int]
    weights: Mapping[str, Tensor]
    offsets: tuple[tuple[int, ...], ...]
    """Where each view's first patch starts: evenly apart, and in turn in another pair."""
    sensors: Tensor
    """(sensors,): their target columns."""
    to_targets: Scaling
    """Restores standardised readings to standardised targets."""
    noise_variance: Tensor
    """(sensors,): of standardised readings in training."""
    sample_gain: Tensor | None = None
    """For each wave of the generator's errors: what makes it as strong as in held-out ones."""

    @classmethod
    def of(cls, network: FilterNetwork, episodes: Episodes, views: int) -> "ConvPredictor":
        problem = episodes.problem
        torus = network.torus
        sensors = torch.from_numpy(problem.sensors.columns)
        readings, targets = problem.reading_scaling, problem.targets.frames.scaling
        centre, unit = targets.centre[sensors], targets.unit[sensors]
        return cls(
            lags=episodes.lags,
            capacity=episodes.slots - len(sensors),
            carries=episodes.carries,
            torus=torus,
            sizes=asdict(network.sizes),
            weights={name: each.clone() for name, each in network.state_dict().items()},
            offsets=tuple(
                tuple(size * view // views + size * (view % 2) for size in torus.patch)
                for view in range(views)
            ),
            sensors=sensors,
            to_targets=Scaling((readings.centre - centre) / unit, readings.unit / unit),
            noise_variance=problem.noise_std.square(),
        )

    @cached_property
    def _network(self) -> FilterNetwork:
        with torch.random.fork_rng(devices=[]):
            network = FilterNetwork(self.torus, Architecture(**self.sizes))
        network.load_state_dict(self.weights)
        return network.requires_grad_(False)

    @cached_property
    def _start(self) -> State:
        return self._network.start(torch.stack([self.torus.order(each) for each in self.offsets]))

    def step(
        self,
        state: State | None,
        readings: Tensor,
        extra_variance: Tensor,
        observations: Observations | None = None,
    ) -> State:
        variance = (self.noise_variance + extra_variance) * self.to_targets.unit.square()
        own = self.sensors, self.to_targets.restored(readings), variance
        seen = self._seen(Observations.at_points(self.sensors, *own)[readings.isfinite()])
        if observations:
            more = self._seen(observations)
            spare = 0, more.places.shape[1] - 1
            padded = *(functional.pad(part, spare) for part in seen[:2]), *seen[2:]
            seen = Seen(*map(torch.cat, zip(padded, more, strict=True)))
        return self._network(state or self._start, Seen(*(part[None] for part in seen)))

    def _seen(self, observations: Observations) -> Seen:
        value = observations.value + observations.of(self.torus.lift)
        parts = observations.weights, value, observations.variance.clamp(max=1e12)
        return Seen(self.torus.columns[observations.columns], *(each.float() for each in parts))

    def distribution(self, states: Sequence[State]) -> Distribution:
        columns = self.torus.columns
        means = torch.stack([state.mean for state in states])[..., columns]
        log_std = torch.stack([state.log_std for state in states])[..., columns]
        mean, variance = means.mean(1), (2 * log_std).exp().mean(1)
        disagreement = (means - mean[:, None]).square().mean(1) / variance
        found = Distribution.gaussian(mean - self.torus.lift, variance, disagreement.clamp(max=1))
        return replace(found, generate=partial(self._scores, states, found.std))

    def _scores(
        self, states: Sequence[State], std: Tensor, normal: Callable[[int], Tensor]
    ) -> Tensor:
        """(rows, count, points) errors over `std`. The samples take turns among the views."""
        noise = normal(self._network.noise_size)
        found = std.new_empty(*noise.shape[:2], std.shape[1])
        view = torch.arange(noise.shape[1]) % len(self.offsets)
        for row, state in enumerate(states):
            for chunk in row_chunks(len(view), self.torus.values, DRAWN_VALUES):
                own = State(*(part[view[chunk]] for part in state))
                errors = self._network.errors(own, noise[row, chunk])
                if self.sample_gain is not None:
                    errors = self.torus.filtered(errors, self.sample_gain)
                found[row, chunk] = errors[:, self.torus.columns]
        return found.div_(std[:, None])
