"""The map that makes correlated values independent."""

import torch
from torch import Tensor


def whitening_of(covariance: Tensor) -> Tensor:
    """L⁻¹, where L is lower triangular and L·Lᵀ is the (size, size) `covariance`."""
    identity = torch.eye(len(covariance), dtype=covariance.dtype, device=covariance.device)
    return torch.linalg.solve_triangular(torch.linalg.cholesky(covariance), identity, upper=False)
