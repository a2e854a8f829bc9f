"""Linear interpolation in evenly spaced tables, which needs no search."""

from torch import Tensor


def interpolated(tables: Tensor, place: Tensor) -> list[Tensor]:
    """Each of (tables, entries) at the fractional indices `place`, from 0 to entries − 1."""
    index, fraction = place.long(), place.frac()
    tables = tables.to(place.device)

    def at(table: Tensor) -> Tensor:
        # Unlike `index_select`, this shares the rows among the threads.
        return table.expand(*place.shape[:-1], -1).gather(-1, index)

    rises = tables.diff(append=tables[:, -1:])
    return [at(t).addcmul_(at(rise), fraction) for t, rise in zip(tables, rises, strict=True)]
