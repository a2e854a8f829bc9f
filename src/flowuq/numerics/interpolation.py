"""Linear interpolation in evenly spaced tables, which needs no search."""

from torch import Tensor


def interpolated(tables: Tensor, place: Tensor) -> list[Tensor]:
    """Each of (tables, entries) at the fractional indices `place`, from 0 to entries − 1."""
    index, fraction = place.int().flatten(), place.frac()
    tables = tables.to(place.device)
    rises = tables.diff(append=tables[:, -1:])
    return [
        table.index_select(0, index)
        .view_as(place)
        .addcmul_(rise.index_select(0, index).view_as(place), fraction)
        for table, rise in zip(tables, rises, strict=True)
    ]
