"""Large float32 matrix products, by the faster of PyTorch's two CPU libraries."""

import torch
from torch import Tensor
from torch.nn import functional

# MKL, behind `@`, uses AVX-512 on Intel's processors only. oneDNN is twice as fast on AMD's.
USES_ONEDNN = torch.backends.cpu.get_cpu_capability() == "AVX512" and hasattr(
    torch.ops.mkldnn, "_linear_pointwise"
)
# It compiles a kernel for each new shape, which fewer multiplications would not repay.
FEWEST_MULTIPLICATIONS = 2**22


def product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """(..., inner) @ (inner, columns) + (columns,)."""
    if not _suits_onednn(left, right):
        return functional.linear(left, right.T, bias)
    packed = right if right.T.is_contiguous() else right.contiguous()
    return torch.ops.mkldnn._linear_pointwise(left, packed.T, bias, "none", [], "")


def products(left: Tensor, right: Tensor, bias: Tensor) -> Tensor:
    """`torch.baddbmm`: a `product` for each entry of the first axis. `bias` has one row in each."""
    if not _suits_onednn(left[0], right):
        return torch.baddbmm(bias, left, right)
    return torch.stack(list(map(product, left, right, bias[:, 0])))


def _suits_onednn(left: Tensor, right: Tensor) -> bool:
    return (
        USES_ONEDNN
        and left.numel() * right.shape[-1] >= FEWEST_MULTIPLICATIONS
        and left.is_cpu
        and left.dtype == torch.float32
        and not (left.requires_grad or right.requires_grad)
    )
