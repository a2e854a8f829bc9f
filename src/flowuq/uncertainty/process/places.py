"""Where the values of one predicted row lie, for judging which of them err together."""

import torch
from torch import Tensor

from flowuq.datamodules.geometry import balanced_places
from flowuq.datamodules.layout import Layout

# In ranges: no correlation is left at this distance, even at the lowest power.
VARIABLES_APART = 1e6


def places_of(layout: Layout, steps: int) -> tuple[Tensor, Tensor]:
    """(steps × points, axes) places that span about one, and the variable at each."""
    places = torch.from_numpy(balanced_places(layout)).float()
    if steps > 1:  # The steps within a row are one more axis.
        along = torch.linspace(-0.5, 0.5, steps).repeat_interleave(layout.size)
        places = torch.column_stack([places.repeat(steps, 1), along])
    return places, torch.from_numpy(layout.variable_index).repeat(steps)


def in_ranges(places: Tensor, variable: Tensor, correlation_range: float) -> Tensor:
    """The places as a `LocalPart` takes them."""
    places = places / correlation_range
    return torch.column_stack([places, VARIABLES_APART * variable]) if variable.any() else places
