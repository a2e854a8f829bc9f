import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from flowuq.numerics.pod import decompose, leading_modes


def with_spectrum(rows, columns, singular_values, seed=0):
    rng, rank = np.random.default_rng(seed), len(singular_values)
    left, right = (np.linalg.qr(rng.normal(size=(size, rank)))[0] for size in (rows, columns))
    return torch.tensor(left * singular_values @ right.T)


@pytest.mark.parametrize(
    ("rows", "columns"),
    [(80, 500), (1500, 300), (1500, 70)],
    ids=["snapshots", "randomised", "covariance"],
)
def test_finds_the_singular_values_and_the_leftover(rows, columns):
    exact = 0.8 ** np.arange(60)
    pod = decompose(with_spectrum(rows, columns, exact).float(), 12)
    np.testing.assert_allclose(pod.coefficients.norm(dim=0), exact[:12], rtol=1e-4)
    assert float(pod.leftover.sum()) * rows == pytest.approx((exact[12:] ** 2).sum(), rel=1e-3)


@given(st.integers(1, 30), st.integers(1, 30), st.integers(1, 30), st.integers(1, 40))
def test_modes_are_orthonormal_and_no_more_than_the_rank(rows, columns, true_rank, asked):
    true_rank = min(true_rank, rows, columns)
    modes = leading_modes(with_spectrum(rows, columns, 0.7 ** np.arange(true_rank)), asked)
    assert len(modes) == min(true_rank, asked)
    np.testing.assert_allclose(modes @ modes.T, np.eye(len(modes)), atol=1e-6)


def test_gaps_carry_no_weight():
    whole = with_spectrum(80, 200, [90.0, 60, 30]).float()
    gaps = torch.rand(whole.shape, generator=torch.Generator().manual_seed(0)) < 0.15
    pod = decompose(whole.where(~gaps, torch.nan), 20, has_gaps=True)
    assert (pod.coefficients @ pod.modes - whole)[gaps].norm() < 0.05 * whole[gaps].norm()
