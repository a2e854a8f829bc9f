"""Proper orthogonal decomposition, a few columns at a time, so that data may stay on disk."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from flowuq.numerics.chunks import column_chunks, row_chunks

OVERSAMPLING = 16
POWER_ITERATIONS = 3
# Squaring a float32 matrix hides modes below 3e-4 of the first. Small problems can afford better.
FLOAT64_OPERATIONS = 6e9
GAP_ITERATIONS = 12


class Sliceable(Protocol):
    """A matrix that gives a block of itself when asked."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, index: tuple[slice, slice], /) -> Tensor: ...


def _column_blocks(matrix: Sliceable) -> Iterator[tuple[slice, Tensor]]:
    rows, columns = matrix.shape
    for chunk in column_chunks(rows, columns, 2**21):
        yield chunk, matrix[:, chunk]


def leading_modes(
    matrix: Sliceable, rank: int, device: str = "cpu", precise: bool = True
) -> Tensor:
    """The leading right singular vectors of a (rows, columns) matrix, as (modes, columns).

    Uses the method of snapshots, the columns' covariance, or randomised subspace iteration (Halko
    et al. 2011), whichever takes fewest operations. Modes lost in round-off are left out, but one
    always remains.
    """
    rows, columns = matrix.shape
    rank = min(rank, rows, columns)
    width = min(rank + OVERSAMPLING, rows, columns)
    snapshots_cost = rows**2 * (columns + 10 * rows)
    covariance_cost = columns**2 * (rows + 10 * columns)
    randomised_cost = 4 * rows * columns * width * POWER_ITERATIONS
    given = matrix[:1, :1].dtype
    cheap = precise and min(snapshots_cost, covariance_cost, randomised_cost) < FLOAT64_OPERATIONS
    dtype = torch.float64 if cheap else given

    def blocks() -> Iterator[Tensor]:
        return (block.to(device, dtype) for _, block in _column_blocks(matrix))

    if covariance_cost < min(snapshots_cost, randomised_cost):
        chunks = row_chunks(rows, columns, 2**21)
        tall = (matrix[chunk, :].to(device, torch.float64) for chunk in chunks)
        _, axes = _resolved(sum(block.T @ block for block in tall), rank, 1e-13)
        return axes.to("cpu", given) if len(axes) else torch.eye(1, columns, dtype=given)

    if snapshots_cost <= randomised_cost:
        gram = torch.zeros(rows, rows, dtype=dtype, device=device)
        half = rows // 2
        for block in blocks():
            # eigh reads the lower triangle only.
            gram[:half, :half].addmm_(block[:half], block[:half].T)
            gram[half:].addmm_(block[half:], block.T)
        span = torch.linalg.eigh(gram).eigenvectors[:, -rank:]
    else:
        generator = torch.Generator().manual_seed(0)
        span = torch.randn(rows, width, generator=generator).to(device, dtype)
        for _ in range(POWER_ITERATIONS):
            product = torch.zeros_like(span)
            for block in blocks():
                product.addmm_(block, block.T @ span)
            span = torch.linalg.qr(product).Q

    images = [span.T @ block for block in blocks()]
    overlap = sum(image.double() @ image.double().T for image in images)
    energy, rotation = _resolved(overlap, rank, 1e-13 if cheap else 1e-10)
    if not len(energy):
        return torch.eye(1, columns, dtype=given)
    weights = rotation / energy[:, None].sqrt()
    modes = torch.empty(len(weights), columns, dtype=given)
    for part in modes.split([image.shape[1] for image in images], dim=1):
        part.copy_(weights @ images.pop(0).double())
    return modes


def _resolved(gram: Any, rank: int, least: float) -> tuple[Tensor, Tensor]:
    """The `rank` largest eigenvalues, if above `least` of the first, and their vectors as rows."""
    values, vectors = torch.linalg.eigh(gram)
    kept = min(rank, int((values > least * values[-1].clamp(min=0)).sum()))
    return values.flip(0)[:kept], vectors.T.flip(0)[:kept]


@dataclass(frozen=True, eq=False)
class Decomposition:
    """matrix ≈ coefficients @ modes, in the matrix's own units."""

    modes: Tensor
    """(rank, points), orthonormal under `weights`, by falling energy."""
    coefficients: Tensor
    """(rows, rank)."""
    leftover: Tensor
    """(points,): the mean square of what the modes leave out."""
    weights: Tensor | None = None
    """(points,), of the inner product; None is ones."""

    @property
    def projectors(self) -> Tensor:
        """(rank, points): values @ projectors.T are their coefficients."""
        return self.modes if self.weights is None else self.modes * self.weights

    def truncated(self, rank: int) -> "Decomposition":
        if rank >= len(self.modes):
            return self
        dropped = self.coefficients[:, rank:].square().mean(0) @ self.modes[rank:].square()
        return Decomposition(
            self.modes[:rank].clone(),
            self.coefficients[:, :rank],
            self.leftover + dropped,
            self.weights,
        )


@dataclass(frozen=True, eq=False)
class _Filled:
    """A matrix whose gaps hold the current low-rank estimate."""

    matrix: Sliceable
    estimate: Decomposition | None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.matrix.shape

    def __getitem__(self, index: tuple[slice, slice]) -> Tensor:
        block = self.matrix[index]
        if self.estimate is None:
            return block.nan_to_num()
        guess = self.estimate.coefficients[index[0]] @ self.estimate.modes[:, index[1]]
        return guess.where(block.isnan(), block)


@dataclass(frozen=True, eq=False)
class _Scaled:
    matrix: Sliceable
    factors: Tensor
    """(columns,)."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.matrix.shape

    def __getitem__(self, index: tuple[slice, slice]) -> Tensor:
        return self.matrix[index] * self.factors[index[1]]


def decompose(
    matrix: Sliceable,
    rank: int,
    has_gaps: bool = False,
    device: str = "cpu",
    weights: Tensor | None = None,
) -> Decomposition:
    """The POD of a centred (rows, points) matrix of about unit variance.

    It leaves the least square error, summed over the points with their (points,) `weights`.
    NaN entries carry no weight: they are refilled from a growing number of modes until the modes
    fit the known entries alone (Everson and Sirovich 1995).
    """
    if weights is not None:
        pod = decompose(_Scaled(matrix, root := weights.sqrt()), rank, has_gaps, device)
        return Decomposition(
            pod.modes.div_(root), pod.coefficients, pod.leftover / weights, weights
        )
    filled: Sliceable = matrix
    if has_gaps:
        filled = _Filled(matrix, None)
        # With as many modes as rows, any filling would be reproduced and never corrected.
        most = max(1, min(rank, min(matrix.shape) // 4))
        for step in range(GAP_ITERATIONS):
            growing = round(most ** min(1, (step + 1) / (GAP_ITERATIONS - 2)))
            filled = _Filled(matrix, decompose(filled, growing, device=device))
    modes = leading_modes(filled, rank, device)
    coefficients = modes.new_zeros(matrix.shape[0], len(modes))
    for chunk, block in _column_blocks(filled):
        coefficients.addmm_(block, modes[:, chunk].T)
    leftover = modes.new_empty(matrix.shape[1])
    for chunk, block in _column_blocks(matrix):
        square = block.addmm(coefficients, modes[:, chunk], alpha=-1).square_()
        leftover[chunk] = square.nanmean(0).nan_to_num(nan=1.0) if has_gaps else square.mean(0)
    return Decomposition(modes, coefficients, leftover)
