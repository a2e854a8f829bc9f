"""Products with a matrix that stays the same, such as a basis or a model's weights."""

from collections.abc import Callable
from functools import cached_property
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.nn.functional import linear

Change = Callable[[Tensor], Tensor]

# With fewer rows, terms or multiplications, handing a product to oneDNN costs more than it saves.
FEWEST_ROWS, FEWEST_TERMS, FEWEST_PRODUCTS = 64, 16, 2**23


class Matrix:
    """(terms, columns) values, with the other forms of them that have been asked for."""

    def __init__(self, values: Tensor) -> None:
        self.values = values
        self._changed: WeakKeyDictionary[Change, Matrix] = WeakKeyDictionary()

    def __reduce__(self) -> tuple:
        return Matrix, (self.values,)

    def under(self, change: Change) -> "Matrix":
        """With `change` applied. That is done once, for as long as `change` lives."""
        if (changed := self._changed.get(change)) is None:
            changed = self._changed[change] = Matrix(change(self.values))
        return changed

    def weighted(
        self, weights: Tensor, bias: Tensor | None = None, columns: slice = slice(None)
    ) -> Tensor:
        """(..., terms) `weights` times some of the columns, plus a `bias`, as a new tensor."""
        values = self.values[:, columns]
        if len(values) == 1 and bias is None:
            return weights * values[0]
        rows = weights.flatten(0, -2)
        if _suits_onednn(rows, values):
            found = linear(
                rows.contiguous().to_mkldnn(), self._transposed[columns], bias
            ).to_dense()
        else:
            found = rows @ values if bias is None else bias.addmm(rows, values)
        return found.view(*weights.shape[:-1], values.shape[1])

    @cached_property
    def _transposed(self) -> Tensor:
        return self.values.T.contiguous()


def _suits_onednn(weights: Tensor, values: Tensor) -> bool:
    """It uses AVX-512 on any processor that has it. MKL, behind `@`, does so only on Intel's."""
    return (
        len(weights) >= FEWEST_ROWS
        and len(values) >= FEWEST_TERMS
        and len(weights) * values.numel() >= FEWEST_PRODUCTS
        and weights.is_cpu
        and weights.dtype == torch.float32
        and not weights.requires_grad
        and torch.backends.mkldnn.is_available()
    )
