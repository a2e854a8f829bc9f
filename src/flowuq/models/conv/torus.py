"""The periodic grid that the network works on, and the linear estimate that it starts from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Seen(NamedTuple):
    """One step's observations of a batch of fields, or one set for all. Absent ones weigh zero."""

    places: Tensor
    """(batch, count, corners): indices among the torus's values."""
    weights: Tensor
    """(batch, count, corners)."""
    value: Tensor
    """(batch, count)."""
    variance: Tensor
    """(batch, count): of the noise."""

    def of(self, fields: Tensor) -> Tensor:
        """What they would read in (batch, values) fields, without noise."""
        picked = fields.gather(1, self.places.flatten(1).expand(len(fields), -1))
        return (picked.unflatten(1, self.weights.shape[1:]) * self.weights).sum(2)

    def scattered(self, amounts: Tensor, values: int) -> Tensor:
        """The adjoint of `of`: (batch, channels, count) to (batch, channels, values)."""
        parts = (amounts[..., None] * self.weights[:, None]).flatten(2)
        places = self.places.flatten(1)[:, None].expand_as(parts)
        return parts.new_zeros(*parts.shape[:2], values).scatter_add_(2, places, parts)


@dataclass(frozen=True, eq=False)
class Torus:
    """A dimension that is not periodic gets a masked margin, so that every one wraps round.

    A field is flat over `values` = variables × cells, and is an anomaly from a mean that has the
    flow's symmetries, in units of each variable's rms fluctuation.
    """

    shape: tuple[int, ...]
    patch: tuple[int, ...]
    """The cells, along each dimension, that share one vector of the network's state."""
    columns: Tensor
    """(points,): where each target column lies among the values."""
    lift: Tensor
    """(points,): anomaly − standardised target."""
    mean: Tensor
    """(values,): the shape of the mean field, of about unit size."""
    spread: Tensor
    """(values,): the anomalies' standard deviation; zero where masked."""
    correlation: Tensor
    """(variables, variables, *shape): of anomaly / spread between points, by their separation."""
    nugget: float
    """The noise that kriging assumes in any case, as a share of the local variance."""

    @property
    def variables(self) -> int:
        return len(self.correlation)

    @property
    def values(self) -> int:
        return len(self.spread)

    def to(self, device: torch.device) -> "Torus":
        own: list[Any] = [getattr(self, field.name) for field in fields(self)]
        return Torus(*(each.to(device) if hasattr(each, "to") else each for each in own))

    def painted(self, columns: Tensor) -> Tensor:
        """(..., points) to (..., values), with zeros where masked."""
        blank = columns.new_zeros(*columns.shape[:-1], self.values)
        return blank.index_copy_(-1, self.columns, columns)

    def order(self, offset: Sequence[int]) -> Tensor:
        """(cells,): the cells, patch after patch, where the first patch starts at `offset`."""
        cells = torch.arange(math.prod(self.shape), device=self.spread.device).view(self.shape)
        moved = cells.roll(tuple(offset), tuple(range(len(offset))))
        return folded(moved[None, ..., None], self.patch).flatten()

    def random_offset(self, generator: torch.Generator) -> tuple[int, ...]:
        return tuple(int(torch.randint(size, (), generator=generator)) for size in self.shape)

    def spectrum(self, fields: Tensor) -> Tensor:
        """(..., values) to (..., variables, *wavenumbers), keeping the sum of squares."""
        grids = fields.unflatten(-1, (self.variables, *self.shape))
        return torch.fft.rfftn(grids, s=self.shape, norm="ortho")

    def _field(self, spectrum: Tensor) -> Tensor:
        return torch.fft.irfftn(spectrum, s=self.shape, norm="ortho").flatten(-1 - len(self.shape))

    @cached_property
    def _cross_power(self) -> Tensor:
        return torch.fft.rfftn(self.correlation, s=self.shape)

    @cached_property
    def amplitude(self) -> Tensor:
        """(variables, *wavenumbers): the usual size of `spectrum`; 1 if the field were white."""
        return self._cross_power.diagonal().movedim(-1, 0).real.clamp(min=1e-5).sqrt()

    def coloured(self, fields: Tensor) -> Tensor:
        """Damps the waves that the flow hardly has, and with them the seams between patches."""
        return self.filtered(fields, self.amplitude.clamp(max=1))

    def filtered(self, fields: Tensor, gain: Tensor) -> Tensor:
        """With each wave of their `spectrum` multiplied by its `gain`."""
        return self._field(self.spectrum(fields) * gain)

    def kriged(self, seen: Seen, misses: Tensor) -> Tensor:
        """C Hᵀ (H C Hᵀ + R)⁻¹ d for (batch, channels, count) d, as (batch, channels, values).

        C(i, j) = spread(i) · correlation(i − j) · spread(j), so the product with it is an FFT.
        """
        table, first, second = self._lookup
        scaled = seen._replace(weights=seen.weights * self.spread[seen.places])
        places, weights = seen.places.flatten(1), scaled.weights.flatten(1)
        pairs = table.take(first[places][:, :, None] + second[places][:, None])
        pairs *= weights[:, :, None] * weights[:, None]
        if (sizes := seen.places.shape[1:])[1] > 1:
            pairs = pairs.unflatten(2, sizes).unflatten(1, sizes).sum((2, 4))
        floor = self.nugget * scaled.weights.sum(2).square() + 1e-6
        pairs.diagonal(dim1=1, dim2=2).add_(seen.variance + floor)
        amounts = torch.cholesky_solve(misses.mT, torch.linalg.cholesky(pairs)).mT
        sources = self.spectrum(scaled.scattered(amounts, self.values))
        return self.spread * self._field((self._cross_power * sources[:, :, None]).sum(3))

    @cached_property
    def _lookup(self) -> tuple[Tensor, Tensor, Tensor]:
        """The correlation laid twice along each dimension, where i − j is first[i] + second[j]."""
        tiled = self.correlation.tile([2] * len(self.shape))
        index = torch.arange(tiled.numel(), device=tiled.device).view(tiled.shape)
        low = high = index
        for dim, size in enumerate(self.shape, 2):
            low, high = low.narrow(dim, 0, size), high.narrow(dim, size, size)
        return tiled, high[:, 0].flatten(), (low[0] - 2 * low[0, 0]).flatten()


def folded(grids: Tensor, patch: Sequence[int]) -> Tensor:
    """(batch, *shape, channels) to (batch, *shape / patch, cells of a patch × channels)."""
    dims = len(patch)
    pairs = [
        n for size, each in zip(grids.shape[1:], patch, strict=False) for n in (size // each, each)
    ]
    split = grids.reshape(len(grids), *pairs, -1)
    return split.movedim(
        tuple(range(2, 2 * dims + 1, 2)), tuple(range(dims + 1, 2 * dims + 1))
    ).flatten(dims + 1)


def doubled(grids: Tensor) -> Tensor:
    """The inverse of `folded` for patches of two cells a side."""
    dims = grids.ndim - 2
    split = grids.unflatten(-1, (*[2] * dims, -1))
    mixed = split.movedim(tuple(range(dims + 1, 2 * dims + 1)), tuple(range(2, 2 * dims + 1, 2)))
    return mixed.reshape(len(grids), *(2 * size for size in grids.shape[1:-1]), -1)
