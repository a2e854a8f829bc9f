"""Ties the tables that come with snapshots to them: recorded readings, and parameters."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from flowuq.console import note
from flowuq.datamodules import times
from flowuq.datamodules.missing_codes import Missing, cleaned
from flowuq.datamodules.probes import Probes
from flowuq.datamodules.readers import tables
from flowuq.datamodules.readers.log import Log
from flowuq.datamodules.readers.parameters import counted_order, rows_naming
from flowuq.datamodules.snapshots import Snapshots
from flowuq.errors import FlowUQError

NEAR, ALIGNED = 0.31, 0.05
"""In steps: how far a row may be from its snapshot, as rounded stamps are, and the typical row."""
MOST_SKIPPED = 0.25
"""The share of snapshots for which the readings may have skipped their row."""
_TIE = "say when the snapshots were taken with dataset.time_step and dataset.time_start"


def with_times(snapshots: Snapshots, time: np.ndarray) -> Snapshots:
    sensed = snapshots.sensed and with_times(snapshots.sensed, time)
    return replace(snapshots, time=time, sensed=sensed, numbered=False)


def with_measured(
    snapshots: Snapshots,
    source: Path | pd.DataFrame,
    missing: Missing = None,
    files: Sequence[Path] = (),
) -> Snapshots:
    """The snapshots with recorded readings: every numeric column, a row for each snapshot.

    Rows are matched by time, so the table may be longer or finer than the snapshots. A finer
    one is also kept whole, as `probes`. `files` are the runs' files, which a `trajectory` column
    may name.
    """
    log = Log.read(source, step=None if snapshots.numbered else times.time_step(snapshots.time))
    count = len(snapshots.time)
    runs = np.zeros(count, int) if snapshots.trajectory is None else snapshots.trajectory
    own = _runs_of_rows(log, snapshots, runs, files)
    # A steady case has no time to match.
    time = None if runs[-1] + 1 == count > 1 else log.time
    order = own.argsort(kind="stable") if time is None else np.lexsort((time, own))
    measured = log.sensors().iloc[order].reset_index(drop=True)
    for column in measured:
        name, unit = tables.split_unit(str(column))
        measured[column] = cleaned(
            measured[column].to_numpy(), f"{log.origin}: {name}", missing, unit
        )
    one_each = np.array_equal(own[order], runs)
    if time is None:
        if not one_each:
            raise _miscounted(log, count)
        return replace(snapshots, measured=measured)

    time, own = time[order], own[order]
    if (repeated := (times.intervals(time) == 0) & (np.diff(own) == 0)).any():
        where = log.where(order[repeated.argmax() + 1])
        raise FlowUQError(f"{where} repeats an earlier time. Give each time once.")
    # Whole numbers one apart count snapshots, and so must agree with the snapshots' own numbers.
    counts = not times.is_dated(time) and times.time_step(time) == 1 and not (time % 1).any()
    if snapshots.numbered and one_each and not counts:
        note(f"The snapshots have no times, so they take those of {log.origin}, row by row.")
        return replace(with_times(snapshots, time), measured=measured)
    rows = _matching_rows(time, own, snapshots.time, runs, log.origin)
    if snapshots.numbered and not counts:
        note(f"The snapshots' numbers are taken as times in {log.origin}. If they are not, {_TIE}.")
    probes = Probes.if_faster(Probes(measured, time, own, rows), snapshots.time, runs)
    return replace(snapshots, measured=measured.reindex(rows).reset_index(drop=True), probes=probes)


def with_parameters(snapshots: Snapshots, parameters: pd.DataFrame, origin: str) -> Snapshots:
    """`parameters` has a row for each run, as `read_parameters` gives them."""
    runs = 1 if snapshots.trajectory is None else int(snapshots.trajectory[-1]) + 1
    if len(parameters) != runs:
        raise FlowUQError(
            f"{origin} has {len(parameters)} rows, but the data has {runs} "
            + (
                "snapshots. Give a row for each, or say what makes a run with "
                "dataset.trajectories=files or a dimension's name."
                if runs == len(snapshots.time)
                else "trajectories. Give a row for each."
            )
        )
    return replace(snapshots, parameters=parameters, parameters_known=True)


def _runs_of_rows(
    log: Log, snapshots: Snapshots, runs: np.ndarray, files: Sequence[Path]
) -> np.ndarray:
    """(log rows,): the run that each row belongs to."""
    count, time = int(runs[-1]) + 1, snapshots.time
    if count == 1:
        return np.zeros(len(log.cells), int)
    column = tables.find_column(log.cells, ("trajectory", "file", "case", "run"), log.origin)
    if column is not None:
        codes, labels = pd.factorize(log.cells[column], use_na_sentinel=False)
        if len(labels) != count:
            raise FlowUQError(
                f"{log.origin} names {len(labels)} runs in its column {column}, and the data has "
                f"{count}. Give readings for each."
            )
        named = rows_naming(labels, files) if len(files) == count else []
        by_name = bool(named) and all(len(rows) == 1 for rows in named)
        order = np.ravel(named) if by_name else counted_order(list(labels))
        return codes if order is None else order.argsort()[codes]
    if log.time is not None and len(np.unique(time)) == len(time):
        # The runs were taken at different times, so each row goes with its nearest snapshot.
        order, (at, wanted) = time.argsort(), _as_numbers(log.time, time, log.origin)
        return runs[order][pd.Index(wanted[order]).get_indexer(at, method="nearest")]
    if len(log.cells) != len(runs):
        raise _miscounted(log, len(runs), "a trajectory column and times")
    return runs


def _miscounted(log: Log, count: int, alternative: str = "times") -> FlowUQError:
    return FlowUQError(
        f"{log.origin} has {len(log.cells)} rows for {count} snapshots. Give it a row for each, "
        f"run by run, or {alternative} to match them by."
    )


def _as_numbers(recorded: np.ndarray, time: np.ndarray, origin: str) -> list[np.ndarray]:
    """The readings' times and the snapshots', as floats on one clock."""
    if not times.are_alike(recorded, time):
        raise FlowUQError(
            f"{origin} has times like {times.stamp(recorded[0])}, but the snapshots have "
            f"{times.stamp(time[0])}. Write them the same way, or {_TIE}."
        )
    zero = time[0] if times.is_dated(time) else 0
    return [times.since(each, zero) for each in (recorded, time)]


def _matching_rows(
    recorded: np.ndarray, own: np.ndarray, time: np.ndarray, runs: np.ndarray, origin: str
) -> np.ndarray:
    """The row recorded at each snapshot's time and in its run, or −1 where a row was skipped."""
    at, wanted = _as_numbers(recorded, time, origin)
    gaps = np.diff(wanted)[np.diff(runs) == 0]
    step = times.time_step(time) or gaps.min(initial=np.ptp(wanted))
    given = pd.DataFrame({"time": at, "run": own, "row": np.arange(len(at))})
    asked = pd.DataFrame({"time": wanted, "run": runs.astype(own.dtype)}).sort_values("time")
    nearest = pd.merge_asof(asked, given.sort_values("time"), "time", by="run", direction="nearest")
    rows = nearest["row"].set_axis(asked.index).sort_index().fillna(-1).to_numpy(int)
    offsets = np.where(rows < 0, np.inf, at[rows] - wanted)
    skipped = np.abs(offsets) > NEAR * step
    spans = given.groupby("run")["time"].agg(["min", "max"]).reindex(runs).to_numpy()
    lacking = skipped & ~((spans[:, 0] < wanted) & (wanted < spans[:, 1]))
    if skipped.mean() > MOST_SKIPPED:
        lacking = skipped
    elif abs(np.median(offsets[~skipped])) > ALIGNED * step:
        lacking = np.abs(offsets) > ALIGNED * step
    if lacking.any():
        raise FlowUQError(
            f"{origin} has no row for the snapshot at time {times.stamp(time[lacking.argmax()])}. "
            f"Its times run from {times.stamp(recorded.min())} to {times.stamp(recorded.max())}. "
            f"Add rows, with empty cells where readings are missing, or {_TIE}."
        )
    if skipped.any():
        note(
            f"{origin} has no row for {skipped.sum():,} snapshots. Their readings count as missing."
        )
    return np.where(skipped, -1, rows)
