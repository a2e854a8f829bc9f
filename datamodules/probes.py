"""Readings that come faster than the snapshots, as probes do beside PIV."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from flowuq.datamodules import times

FASTER = 1.4
"""Readings are faster if the usual snapshot is at least this many of their steps from the next."""
MARGIN = 1024
"""The rows kept before a run's first snapshot and after its last. No window is longer."""


@dataclass(frozen=True, eq=False)
class Probes:
    readings: pd.DataFrame
    """A column for each sensor, and a row for each of their samples."""
    time: np.ndarray
    """(rows,), rising within each run."""
    run: np.ndarray
    """(rows,): the snapshots' trajectory that each row belongs to."""
    at_snapshots: np.ndarray
    """(snapshots,): the row of each."""

    @classmethod
    def if_faster(cls, log: "Probes", time: np.ndarray, runs: np.ndarray) -> "Probes | None":
        """`log` has the nearest row to each snapshot, of this `time` and `runs`, or −1 for none.

        A snapshot that fell in a pause of the probes gets a row of missing readings.
        """
        step, apart = times.time_step(log.time), times.intervals(time)[np.diff(runs) == 0]
        if step is None or not len(apart) or np.median(apart) < FASTER * step:
            return None
        pairs = np.stack([log.time[log.at_snapshots], time], 1).ravel()
        lacking = (log.at_snapshots < 0) | (np.abs(times.intervals(pairs)[::2]) > 0.75 * step)
        all_times, all_runs = np.r_[log.time, time[lacking]], np.r_[log.run, runs[lacking]]
        at = np.where(lacking, len(log.time) + lacking.cumsum() - 1, log.at_snapshots)
        order = np.lexsort((all_times, all_runs))
        at, all_runs = order.argsort()[at], all_runs[order]
        first, last = at[runs.searchsorted(all_runs)], at[runs.searchsorted(all_runs, "right") - 1]
        row = np.arange(len(order))
        near = (first - MARGIN <= row) & (row <= last + MARGIN)
        readings = log.readings.reindex(order[near]).reset_index(drop=True)
        return cls(readings, all_times[order[near]], all_runs[near], near.cumsum()[at] - 1)

    def of_snapshots(self, some: slice | np.ndarray) -> "Probes":
        """The rows that lead up to those snapshots, and after the last of a run, all that follow.

        So a later part of a record carries straight on from an earlier one, and shares no row.
        """
        at, run = self.at_snapshots, self.run[self.at_snapshots]
        is_last = np.diff(run, append=-1) != 0
        ends = np.where(is_last, self.run.searchsorted(run, "right"), at + 1)
        chosen = np.arange(len(at))[some]
        rows = slice(np.r_[0, ends][chosen[0]], ends[chosen[-1]])
        kept = self.readings.iloc[rows], self.time[rows], self.run[rows]
        return Probes(*kept, at[some] - rows.start)
