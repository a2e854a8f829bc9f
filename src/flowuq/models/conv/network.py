"""One step of the filter, and the generator of its errors."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from flowuq.models.conv.torus import Seen, Torus, doubled, folded
from flowuq.schema.settings import Settings

CONVOLUTIONS = {1: functional.conv1d, 2: functional.conv2d, 3: functional.conv3d}
INPUT_MAPS, OUTPUT_MAPS = 8, 3
HALF_TRUSTED = 0.05
"""The noise variance at which an observation's own cell shows it at half strength."""


@dataclass(frozen=True)
class Architecture(Settings):
    width: PositiveInt
    coarse_width: PositiveInt
    coarse_blocks: PositiveInt
    generator_width: PositiveInt
    noise_width: PositiveInt


class State(NamedTuple):
    """Of a batch of filters after a step. Fields are (batch, values) on the torus."""

    order: Tensor
    """(batch, cells): how each one cuts the grid into patches."""
    memory: Tensor
    """(batch, *patches, width)."""
    mean: Tensor
    log_std: Tensor
    forecast: Tensor
    """The mean at the next step."""


def _linear(inputs: int, outputs: int, gain: float = 1.0) -> nn.Linear:
    """Every weight is a matrix, as Muon needs. The map of valid cells does the work of a bias."""
    layer = nn.Linear(inputs, outputs, bias=False)
    layer.weight.data *= gain
    return layer


class GatedBlock(nn.Module):
    """x + W (u · tanh v), where u and v are convolutions of x: advection is a product too."""

    def __init__(self, width: int, dims: int) -> None:
        super().__init__()
        self.stencil, self.back = _linear(3**dims * width, 2 * width), _linear(width, width, 0.1)

    def forward(self, grids: Tensor) -> Tensor:
        """(batch, *patches, width), wrapping round. Channels come last, where CPUs are quickest."""
        dims, padded = grids.ndim - 2, grids
        for dim in range(1, dims + 1):
            padded = torch.cat([padded.narrow(dim, -1, 1), padded, padded.narrow(dim, 0, 1)], dim)
        kernel = self.stencil.weight.unflatten(1, (*[3] * dims, -1)).movedim(-1, 1)
        u, v = CONVOLUTIONS[dims](padded.movedim(-1, 1), kernel).movedim(1, -1).chunk(2, -1)
        return grids + self.back(u * v.tanh())


class FilterNetwork(nn.Module):
    """A U-Net of two levels, whose output is its next memory and corrects the kriged field."""

    def __init__(self, torus: Torus, sizes: Architecture) -> None:
        super().__init__()
        self.torus, self.sizes = torus, sizes
        dims, patch = len(torus.shape), torus.variables * math.prod(torus.patch)
        self.patches = tuple(n // p for n, p in zip(torus.shape, torus.patch, strict=True))
        fine, coarse, drawn = sizes.width, sizes.coarse_width, sizes.generator_width
        self.encode, self.recall = _linear(INPUT_MAPS * patch, fine), _linear(fine, fine)
        self.before, self.after = GatedBlock(fine, dims), GatedBlock(fine, dims)
        self.coarse = nn.Sequential(
            _linear(2**dims * fine, coarse),
            *(GatedBlock(coarse, dims) for _ in range(sizes.coarse_blocks)),
            _linear(coarse, 2**dims * fine, 0.5),
        )
        self.decode = _linear(fine, OUTPUT_MAPS * patch, 0.0)
        self.generate = nn.Sequential(
            _linear(fine + sizes.noise_width, drawn),
            GatedBlock(drawn, dims),
            GatedBlock(drawn, dims),
            _linear(drawn, patch),
        )

    def start(self, order: Tensor) -> State:
        """Before any observation."""
        field = self.torus.spread.new_zeros(len(order), self.torus.values)
        memory = field.new_zeros(len(order), *self.patches, self.sizes.width)
        return State(order, memory, field, field, field)

    def forward(self, state: State, seen: Seen, dtype: torch.dtype = torch.float32) -> State:
        """The next step. The layers work in `dtype`, and the linear algebra in float32."""
        torus, forecast = self.torus, state.forecast.detach()
        with torch.autocast(forecast.device.type, enabled=False):
            value = seen.value.expand(len(forecast), -1)
            surprise = value - seen.of(forecast)
            linear, update = torus.kriged(seen, torch.stack([value, surprise], 1)).unbind(1)
        trust = (2 / (1 + seen.variance / HALF_TRUSTED)).expand_as(value)
        marks = seen.scattered(torch.stack([2 * trust * surprise, trust], 1), torus.values)
        fixed = torus.mean, torus.spread, torus.spread.sign()
        maps = linear, forecast, 2 * update, *marks.unbind(1), *(m.expand_as(linear) for m in fixed)
        with _working_in(dtype, forecast):
            grids = self.encode(self._patched(torch.cat(maps, 1).to(dtype), state.order))
            grids = self.before(grids + self.recall(state.memory))
            coarse = self.coarse(folded(grids, [2] * len(self.patches)))
            grids = self.after(grids + doubled(coarse))
            # A bounded memory cannot run away in a record far longer than those of training.
            memory = grids * (1 + grids.square().mean(-1, keepdim=True) / 4).rsqrt()
            outputs = self._unpatched(self.decode(grids), state.order)
        correction, change = torus.coloured(outputs[:, :2]).unbind(1)
        log_std = outputs[:, 2] + (torus.spread / 2).clamp(min=1e-3).log()
        mean = linear + correction
        return State(state.order, memory, mean, log_std.clamp(-12, 6), mean + change)

    def errors(self, state: State, noise: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        """(batch, values) draws of truth − mean, from (batch, `noise_size`) standard normals."""
        noise = noise.view(len(noise), *self.patches, -1).to(state.memory.dtype)
        with _working_in(dtype, noise):
            drawn = self.generate(torch.cat([state.memory.detach(), noise], -1))
        scale = state.log_std.detach().exp()
        return self.torus.coloured(scale * self._unpatched(drawn, state.order)[:, 0])

    @property
    def noise_size(self) -> int:
        return math.prod(self.patches) * self.sizes.noise_width

    def _patched(self, maps: Tensor, order: Tensor) -> Tensor:
        """(batch, maps × values) to (batch, *patches, features)."""
        maps = maps.unflatten(1, (-1, order.shape[1]))
        ordered = maps.gather(2, order[:, None].expand_as(maps))
        return ordered.unflatten(2, (*self.patches, -1)).movedim(1, -2).flatten(-2)

    def _unpatched(self, grids: Tensor, order: Tensor) -> Tensor:
        """(batch, *patches, features) to float32 (batch, maps, values)."""
        ordered = grids.unflatten(-1, (-1, math.prod(self.torus.patch))).movedim(-2, 1).flatten(2)
        maps = torch.empty_like(ordered).scatter(2, order[:, None].expand_as(ordered), ordered)
        return maps.float().view(len(maps), -1, self.torus.values)


def _working_in(dtype: torch.dtype, like: Tensor) -> torch.autocast:
    return torch.autocast(like.device.type, dtype, enabled=dtype != torch.float32)
