"""What networks are trained to give: targets of about unit size."""

from dataclasses import dataclass
from typing import Literal, Self

import torch
from torch import Tensor

from flowuq.models.reduced import Basis

TargetScaling = Literal["standard", "unit_range", "signed_range", "none"]


def scaling_of(values: Tensor, kind: TargetScaling) -> tuple[Tensor, Tensor]:
    """The centre and the unit of each column."""
    known = values if values.sum().isfinite() else values.nan_to_num()
    if kind == "none":
        return torch.zeros(values.shape[1]), torch.ones(values.shape[1])
    if kind == "standard":
        return known.mean(0), known.std(0).clamp(min=1e-6)
    low, span = known.amin(0), (known.amax(0) - known.amin(0)).clamp(min=1e-6)
    return (low, span) if kind == "unit_range" else (low + span / 2, span / 2)


@dataclass(frozen=True, eq=False)
class Outputs:
    scaled: Tensor
    """(rows, outputs): (target − centre) / unit."""
    centre: Tensor
    unit: Tensor
    emphasis: Tensor
    """(outputs,): each one's weight in the loss."""
    basis: Basis | None

    @classmethod
    def of(
        cls, values: Tensor, basis: Basis | None, kind: TargetScaling, odd: tuple[int, ...] = ()
    ) -> Self:
        """The `odd` outputs change sign in a mirror image, and so are centred on zero."""
        signs = torch.ones(values.shape[1])
        signs[list(odd)] = -1
        centre, unit = scaling_of(torch.cat([values, values * signs]) if odd else values, kind)
        centre = centre * (signs > 0)
        # The many faint modes are mostly noise. At full weight they would decide when to stop.
        emphasis = unit / unit.mean() if basis and kind == "standard" else torch.ones_like(unit)
        return cls((values - centre).div_(unit), centre, unit, emphasis, basis)
