"""Joins pieces of a variable into one array over time, without reading it."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from flowuq.console import note
from flowuq.datamodules import times
from flowuq.datamodules.readers.fields.choices import Choices
from flowuq.datamodules.readers.fields.dimensions import Piece
from flowuq.datamodules.readers.fields.lazy import Key, on_demand, reading
from flowuq.datamodules.readers.tables import listed
from flowuq.errors import FlowUQError

_READ_AHEAD_VALUES = 2**26


@dataclass(frozen=True, eq=False)
class Timeline:
    """The rows of the result, in order. Each array is (rows,)."""

    piece: np.ndarray
    step: np.ndarray
    run: np.ndarray
    time: np.ndarray
    numbered: bool
    """Whether the files record no times."""


def timeline(pieces: Sequence[Piece], numbers: np.ndarray | None, choices: Choices) -> Timeline:
    """Order the steps by trajectory, then by time. `numbers` are times from the files' names."""
    piece = np.repeat(np.arange(len(pieces)), [part.steps for part in pieces])
    step = np.concatenate([np.arange(part.steps) for part in pieces])
    run = np.array([part.run for part in pieces])[piece]
    if choices.cases is not None:
        return Timeline(piece, step, np.arange(len(step)), np.zeros(len(step)), True)

    time = _recorded(pieces)
    numbered = time is None
    if time is None and numbers is not None and len(numbers) == len(step) and not run.any():
        time = numbers
    order = np.argsort(run, kind="stable") if time is None else np.lexsort((time, run))
    piece, step, run = piece[order], step[order], run[order]
    if time is None:
        return Timeline(piece, step, run, np.arange(len(run)) - np.searchsorted(run, run), True)

    time = time[order]
    gaps, within = times.intervals(time), np.diff(run) == 0
    if (repeated := within & (gaps == 0)).any():
        row = int(repeated.argmax())
        first, second = pieces[piece[row]].origin, pieces[piece[row + 1]].origin
        if first == second:
            raise FlowUQError(f"{first} has the time {time[row]} twice. Remove one of the steps.")
        finding = f"{first} and {second} both have the time {time[row]}. Are they separate runs?"
        raise choices.ask(finding, "trajectories", ["files"])
    usual = times.time_step(time)
    if (uneven := within & (times.off_step(gaps, usual) if usual else True)).any():
        row = int(uneven.argmax())
        note(
            f"{pieces[piece[row + 1]].origin}: times are not evenly spaced ({time[row]} comes "
            f"before {time[row + 1]}). A model that uses past readings treats the steps as equal."
        )
    return Timeline(piece, step, run, time, numbered)


def joined(pieces: Sequence[Piece], rows: Timeline, like: Piece) -> xr.DataArray:
    """The pieces as one lazy array over ("time", *space), on the points of `like`."""
    pieces = [_on_points_of(like, piece) for piece in pieces]
    units = {str(piece.field.attrs.get("units", "")): piece.origin for piece in pieces}
    if len(units.keys() - {""}) > 1:
        found = " and ".join(f"{unit} in {origin}" for unit, origin in units.items() if unit)
        raise FlowUQError(f"{pieces[0].name} is in {found}. Convert them to one unit.")
    exact = np.result_type(np.float32, *{piece.field.dtype for piece in pieces})
    dtype = np.dtype(np.float32 if exact == np.float32 else np.float64)
    shape = (len(rows.time), *(like.field.sizes[dim] for dim in like.space))
    reader = _RowReader(pieces, rows, like.space, shape, dtype)
    return xr.DataArray(
        xr.Variable(("time", *like.space), on_demand(shape, dtype, reader.read)),
        coords={"time": rows.time, **like.field.coords},
        attrs={"units": max(units)},
    )


@dataclass
class _RowReader:
    pieces: Sequence[Piece]
    rows: Timeline
    space: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype
    held: tuple[int, range, np.ndarray] | None = None

    def read(self, key: Key) -> np.ndarray:
        wanted = np.arange(self.shape[0])[key[0]]
        piece, step = np.atleast_1d(self.rows.piece[wanted], self.rows.step[wanted])
        breaks = np.flatnonzero((np.diff(piece) != 0) | (np.abs(np.diff(step)) != 1)) + 1
        block = np.empty((len(step), *self.shape[1:]), self.dtype)
        for start, stop in itertools.pairwise([0, *breaks, len(step)] if len(step) else []):
            low, high = sorted(step[[start, stop - 1]])
            values = self._steps(int(piece[start]), int(low), int(high) + 1)
            block[start:stop] = values if step[start] == low else values[::-1]
        if len(step) and np.max(wanted) == self.shape[0] - 1:
            self.held = None
        return block[(slice(None) if np.ndim(wanted) else 0, *key[1:])]

    def _steps(self, number: int, start: int, stop: int) -> np.ndarray:
        piece = self.pieces[number]
        if piece.time_dim is None:
            with reading(piece.origin):
                return piece.field.variable.compute().transpose(*self.space).values[None]
        held, span, values = self.held or (-1, range(0), np.empty(0))
        if held != number or start not in span or stop - 1 not in span:
            self.held = None
            del values
            span = range(start, min(piece.steps, max(stop, start + self._read_ahead(piece))))
            with reading(piece.origin):
                part = piece.field.variable.isel({piece.time_dim: slice(span.start, span.stop)})
                values = part.compute().transpose(piece.time_dim, *self.space).values
            self.held = number, span, values
        return values[start - span.start : stop - span.start]

    def _read_ahead(self, piece: Piece) -> int:
        """Steps that the file stores together, so that reading fewer would go over them again."""
        chunks = piece.field.encoding.get("preferred_chunks", {})
        together = chunks.get(
            piece.time_dim, 1 if piece.field.dims[0] == piece.time_dim else np.inf
        )
        return int(min(together, _READ_AHEAD_VALUES // np.prod(self.shape[1:])))


def _on_points_of(like: Piece, piece: Piece) -> Piece:
    """`piece` with its axes running the way that those of `like` do."""
    field = piece.field
    same = {d: like.field.sizes[d] for d in like.space} == {d: field.sizes[d] for d in piece.space}
    if same and set(like.axes) == set(piece.axes):
        for dim in set(like.axes) & set(like.space):
            ours, theirs = like.field.coords[dim].values, field.coords[dim].values
            if (ours[0] < ours[-1]) != (theirs[0] < theirs[-1]):
                field = field.isel({dim: slice(None, None, -1)})
        axes = [(like.field[axis].variable, field[axis].variable) for axis in like.axes]
        if all(a.dims == b.dims and same_places(a.values, b.values) for a, b in axes):
            return replace(piece, field=field)

    def grid(part: Piece) -> str:
        sizes = " x ".join(str(part.field.sizes[dim]) for dim in part.space)
        return f"{part.name} in {part.origin} ({sizes} over {listed(part.axes)})"

    raise FlowUQError(
        f"{grid(piece)} is not on the same points as {grid(like)}. Resample them onto one grid."
    )


def same_places(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Whether two sets of coordinates differ by no more than rounding."""
    slack = 1e-5 * (np.nanmax(ours) - np.nanmin(ours))
    return ours.shape == theirs.shape and np.allclose(ours, theirs, 2e-7, slack, equal_nan=True)


def _recorded(pieces: Sequence[Piece]) -> np.ndarray | None:
    """The times that the files hold, as numbers or datetime64; None if they do not all hold any."""
    stamps = [piece.time for piece in pieces if piece.time is not None]
    if len(stamps) < len(pieces):
        return None
    if len({stamp.dtype.kind in "MO" for stamp in stamps}) > 1:
        raise FlowUQError(
            f"{listed((piece.origin for piece in pieces), 2)} mix dates with numbers for time. "
            "Give them the same time units."
        )
    if any(stamp.dtype.kind == "O" for stamp in stamps):
        time = _from_calendar(stamps)
    else:
        time = np.concatenate(stamps)
    if time.dtype.kind == "m":
        time = time / np.timedelta64(1, "s")
    if (missing := ~np.isfinite(time)).any():
        origin = np.repeat([p.origin for p in pieces], [p.steps for p in pieces])[missing.argmax()]
        raise FlowUQError(f"{origin} has a step whose time is missing. Fill it in, or remove it.")
    one_each = len(time) == len(pieces) > 1
    return None if one_each and (time == time[0]).all() else time


def _from_calendar(stamps: Sequence[np.ndarray]) -> np.ndarray:
    """Model-calendar dates as real ones if that keeps them even, or else as days from the first."""
    dates = [date for stamp in stamps for date in stamp]
    try:
        real = np.array([str(date) for date in dates], dtype="datetime64[us]")
        if times.is_even(np.unique(real)) or any(stamp.dtype.kind == "M" for stamp in stamps):
            return real
    except ValueError:  # 30 February
        pass
    first = min(dates)
    note(f"Times are in the {first.calendar} calendar, so they are counted in days from {first}.")
    return np.array([(date - first).total_seconds() / times.DAY for date in dates])
