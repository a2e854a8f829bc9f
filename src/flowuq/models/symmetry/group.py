"""The moves of a grid that its declared symmetries generate."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from flowuq.datamodules.layout import Layout
from flowuq.datamodules.symmetries import Symmetries
from flowuq.numerics.chunks import row_chunks


@dataclass(frozen=True, eq=False)
class GridGroup:
    """Every orientation (reflections and quarter turns) combined with every whole-cell shift.

    An element is a number: orientation × shifts + shift. Fields are flat over the grid's cells.
    """

    shape: tuple[int, ...]
    periodic: tuple[int, ...]
    """Positions in `shape`, rising, like the next two."""
    reflected: tuple[int, ...]
    rotated: tuple[int, ...]

    @classmethod
    def declared(cls, symmetries: Symmetries, layout: Layout) -> "GridGroup":
        def positions(dims: tuple[str, ...]) -> tuple[int, ...]:
            return tuple(axis for axis, dim in enumerate(layout.space) if dim in dims)

        periodic, rotated = positions(symmetries.shifts), positions(symmetries.rotations)
        if set(periodic) & set(rotated):
            # A quarter turn takes a shift along one axis to a shift along the other.
            periodic = positions((*symmetries.shifts, *symmetries.rotations))
        return cls(layout.valid.shape[1:], periodic, positions(symmetries.reflections), rotated)

    @property
    def cells(self) -> int:
        return math.prod(self.shape)

    @property
    def periods(self) -> tuple[int, ...]:
        """With no periodic axis, one of length 1 stands in, so that transforms need no case."""
        return tuple(self.shape[axis] for axis in self.periodic) or (1,)

    @property
    def order(self) -> int:
        return len(self.orientations) * math.prod(self.periods)

    @cached_property
    def orientations(self) -> Tensor:
        """(orientations, *shape) cell numbers: all products of the generators, identity first."""
        found = [torch.arange(self.cells).view(self.shape)]
        for known in found:
            products = [known.flip(axis) for axis in self.reflected]
            if self.rotated:
                products.append(known.rot90(1, self.rotated))
            for product in products:
                if not any(product.equal(other) for other in found):
                    found.append(product)
        return torch.stack(found)

    @cached_property
    def _lookup(self) -> tuple[Tensor, Tensor, Tensor]:
        """The orientations laid twice along each periodic axis, so that a shift is an addition.

        Returns them flat, with the offset of each element and of each cell.
        """
        wraps = [axis in self.periodic for axis in range(len(self.shape))]
        tiled = self.orientations.tile([1 + wrap for wrap in wraps])
        offsets = torch.arange(tiled.numel()).view(tiled.shape)
        origins = [slice(size if wrap else 1) for size, wrap in zip(self.shape, wraps, strict=True)]
        own = offsets[0][tuple(map(slice, self.shape))]
        return tiled.flatten(), offsets[(slice(None), *origins)].flatten(), own.flatten()

    def source(self, elements: Tensor, cells: Tensor | slice = slice(None)) -> Tensor:
        """The template's cell that each element brings to each of `cells`, (*elements, cells)."""
        tiled, element_offsets, cell_offsets = self._lookup
        return tiled.take(element_offsets[elements, None] + cell_offsets[cells])

    def apply(self, elements: Tensor, templates: Tensor) -> Tensor:
        """Move each of `templates`, (rows, channels, cells), by its element, (rows,)."""
        return templates.gather(2, self.source(elements)[:, None].expand_as(templates))

    def undo(self, elements: Tensor, fields: Tensor) -> Tensor:
        """The inverse of `apply`."""
        index = self.source(elements)[:, None].expand_as(fields)
        return torch.empty_like(fields).scatter_(2, index, fields)

    def spectrum(self, fields: Tensor) -> Tensor:
        """Real FFT along the periodic axes: (rows, channels × the other axes' cells, *modes)."""
        axes = [2 + axis for axis in self.periodic]
        grid = fields.nan_to_num().unflatten(2, self.shape)
        grid = grid.movedim(axes, list(range(-len(axes), 0))).reshape(len(grid), -1, *self.periods)
        return torch.fft.rfftn(grid, s=self.periods)

    @cached_property
    def wavenumbers(self) -> Tensor:
        """(*modes, periodic axes): of each mode of `spectrum`, in radians per cell."""
        *full, last = self.periods
        along = [*map(torch.fft.fftfreq, full), torch.fft.rfftfreq(last)]
        return 2 * math.pi * torch.stack(torch.meshgrid(*along, indexing="ij"), dim=-1)

    def best_elements(self, spectra: Tensor, template: Tensor) -> Tensor:
        """For each field, given by its `spectrum`, the element that takes `template` closest.

        Moves keep the norm, so the closest is the best correlated: one FFT scores all shifts.
        """
        oriented = self.spectrum(template[:, self.orientations.flatten(1)].transpose(0, 1))
        best = []
        for chunk in row_chunks(len(spectra), self.order, 2**19):
            fields = spectra[chunk].conj().resolve_conj()
            product = fields.new_zeros(len(fields), len(oriented), *fields.shape[2:])
            for field, reference in zip(fields.unbind(1), oriented.unbind(1), strict=True):
                product.addcmul_(field[:, None], reference)
            best.append(torch.fft.irfftn(product, s=self.periods).flatten(1).argmax(1))
        return torch.cat(best)

    def translate(self, fields: Tensor, distances: Tensor) -> Tensor:
        """Shift (rows, channels, cells) by (rows, periodic axes) cells, through the FFT."""
        phases = (self.wavenumbers @ distances.float().T).movedim(-1, 0)[:, None]
        moved = torch.fft.irfftn(self.spectrum(fields) * (-1j * phases).exp(), s=self.periods)
        others = [size for axis, size in enumerate(self.shape) if axis not in self.periodic]
        axes = [2 + axis for axis in self.periodic]
        grid = moved.view(*fields.shape[:2], *others, *self.periods)
        return grid.movedim(list(range(-len(axes), 0)), axes).flatten(2)

    def nearest_elements(self, distances: Tensor) -> Tensor:
        """(rows,): the whole-cell shifts nearest to what `translate` does with `distances`."""
        elements = torch.zeros(len(distances), dtype=torch.long)
        for period, distance in zip(self.periods, distances.T, strict=True):
            elements = elements * period + -distance.round().long() % period
        return elements

    def differences(self, field: Tensor) -> tuple[Tensor, Tensor]:
        """Central first and second differences of (channels, cells), for each periodic axis."""
        grid = field.unflatten(1, self.shape)
        first, second = field.new_empty(2, len(self.periodic), *field.shape)
        for index, axis in enumerate(self.periodic):
            ahead, behind = (grid.roll(step, 1 + axis).flatten(1) for step in (-1, 1))
            first[index], second[index] = (ahead - behind) / 2, ahead - 2 * field + behind
        return first, second
