"""Products large enough for oneDNN, against float64."""

import pytest
import torch

from flowuq.products import product

LAYOUTS = {
    "plain": lambda matrix: matrix,
    "transposed": lambda matrix: matrix.mT.contiguous().mT,
    "strided": lambda matrix: matrix.repeat_interleave(2, -1)[..., ::2],
}


@pytest.mark.parametrize("left_layout", LAYOUTS)
@pytest.mark.parametrize("right_layout", LAYOUTS)
@pytest.mark.parametrize("leading", [(300,), (100, 3)])
def test_any_layout_gives_the_product(left_layout, right_layout, leading):
    generator = torch.Generator().manual_seed(0)
    left, right, bias = (
        torch.randn(shape, generator=generator) for shape in ((*leading, 37), (37, 501), (501,))
    )
    found = product(LAYOUTS[left_layout](left), LAYOUTS[right_layout](right), bias)
    exact = left.double() @ right.double() + bias
    torch.testing.assert_close(found.double(), exact, rtol=0, atol=5e-5)
