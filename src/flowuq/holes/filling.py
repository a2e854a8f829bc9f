"""From snapshots with holes to whole ones with bands."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import xarray as xr

from flowuq.console import progress
from flowuq.datamodules.bounds import found_limits
from flowuq.datamodules.missing_codes import Missing
from flowuq.datamodules.readers.fields import from_xarray
from flowuq.datamodules.snapshots import Snapshots, allocate
from flowuq.errors import FlowUQError
from flowuq.holes.covariance import Prior
from flowuq.holes.likeness import pull
from flowuq.holes.passes import Filler
from flowuq.holes.record import HoledRecord
from flowuq.holes.stencils import Tiling
from flowuq.holes.trials import Hidden, Rehearsal
from flowuq.inference.given import check_options
from flowuq.inference.results import OutputLayout, Results, ResultsFile, result_kind
from flowuq.numerics.chunks import row_chunks
from flowuq.solvers.threads import one_blas_thread
from flowuq.uncertainty.tails import Tails

FILLED = result_kind("filled field")
RESTING, NEAR_ZERO = 0.005, 0.2
"""As for `found_limits`."""


def fill(
    data: xr.DataArray | xr.Dataset | np.ndarray,
    *,
    level: float | None = 0.95,
    time_dim: int | str | None = None,
    coords: Sequence[str | int] | None = None,
    trajectories: int | str | None = None,
    missing: Missing = None,
    seed: int = 0,
    out: str | Path | None = None,
) -> xr.Dataset:
    """`data`, a field over time and space, with an estimate and a band in place of each NaN.

    Measured values come back as they are, with a `std` of zero. A point that no snapshot shows
    stays NaN. `level` is the probability between `lower` and `upper`; None leaves both out. With
    `out`, the result is written to that NetCDF file and returned lazily. `missing` is a number, or
    a list of numbers, that marks holes too; "none" takes every number as measured.
    """
    snapshots = from_xarray(
        data, time_dim, coords=coords, trajectories=trajectories, missing=missing
    )
    return fill_snapshots(snapshots, level, seed, None if out is None else Path(out))


def fill_snapshots(
    snapshots: Snapshots, level: float | None, seed: int, out: Path | None, strict: bool = False
) -> xr.Dataset:
    """As `fill`. A `strict` file keeps to the CF conventions alone."""
    check_options(level)
    if (rows := len(snapshots.time)) < 2:
        raise FlowUQError(
            "The data is one snapshot, in which a hole cannot be told from a wall or land. "
            "Give two or more, or check which dimension is time."
        )
    if out:
        FILLED.check(out)
    with one_blas_thread():
        estimates = Estimates.of(snapshots, seed)
    layout = OutputLayout(snapshots.layout, None, "time", False), rows, snapshots.time, level, 0
    results = (
        ResultsFile(out, *layout, kind=FILLED, strict=strict) if out else Results(*layout, FILLED)
    )
    if snapshots.trajectory is not None:
        results.coords["trajectory"] = "time", snapshots.trajectory
    with results:
        for chunk, fields in estimates.fields(level):
            results.put(chunk, **{name: torch.from_numpy(own) for name, own in fields.items()})
    return results.dataset()


@dataclass(frozen=True, eq=False)
class Estimates:
    snapshots: Snapshots
    record: HoledRecord
    mean: np.ndarray
    """Like the record's anomalies, in its holes; and so is `std`."""
    std: np.ndarray
    tails: list[Tails]
    """One for each variable."""

    @classmethod
    def of(cls, snapshots: Snapshots, seed: int) -> "Estimates":
        """Three passes. The last two are first rehearsed with some known values hidden.

        Each pass makes the covariance a little surer than it should be, so the rehearsal sets the
        bands only if it has just as many.
        """
        tiling, hidden = Tiling.of(snapshots.layout), Hidden.borrow(snapshots, seed)
        record = HoledRecord.of(snapshots, tiling.places, hidden.rows, hidden.mask)
        tiles = [tile for tile in tiling.tiles if len(record.rows_with_holes(tile))]
        with progress("Filling the holes", 6) as done:
            first = Filler(record, tiling, Prior.fit(record, tiling)).after_pass().restandardised()
            done(1)
            truth = record.standardised(snapshots.values[hidden.rows])
            truth[~hidden.mask] = np.nan
            filler = first.after_pass()
            trial, plans = Rehearsal(filler, filler.likeness(), hidden.rows, truth), []
            for variable, name in enumerate(snapshots.layout.variables):
                own = [tile for tile in tiles if tiling.variable[tile[0]] == variable]
                plans.append((own, trial.best(own, name)))
            del trial, filler
            done(3)

            first.reveal(hidden.rows, truth)
            filler = first.after_pass()
            del first
            likeness = filler.likeness()
            done(4)
            mean, std = (allocate(record.anomalies.shape, np.dtype(np.float32)) for _ in range(2))
            mean[:], std[:] = 0, 0
            for own, plan in plans:
                for tile, rows, found in filler.estimates(own, plan.design, plan.prior_windows):
                    index = tile, record.slots[rows, None]
                    apart, odds = likeness.against(found, tile, rows)
                    mean[index] = found.mean + pull(apart, odds, plan.trust)
                    std[index] = plan.bands.std(found.variance, found.unrest[:, None])
        return cls(snapshots, record, mean, std, [plan.bands.tails for _, plan in plans])

    def fields(self, level: float | None) -> Iterator[tuple[slice, dict[str, np.ndarray]]]:
        """Each is (rows, points), in the data's units and precision, for a few rows at a time."""
        record, layout, values = self.record, self.snapshots.layout, self.snapshots.values
        columns = map(layout.columns, range(len(layout.variables)))
        limits = np.array([found_limits(values[:, own], RESTING, NEAR_ZERO) for own in columns])
        floor, ceiling = limits[layout.variable_index].T
        for rows in row_chunks(len(values), layout.size, 2**21):
            given, slots = values[rows], record.slots[rows]
            holes = np.isnan(given)
            mean = np.where(holes, record.centre + record.unit * self.mean[:, slots].T, given)
            std = np.where(holes, record.unit * self.std[:, slots].T, 0)
            fields = {"mean": mean.clip(floor, ceiling), "std": std}
            if level is not None:
                widths = np.array([tails.quantile((1 + level) / 2) for tails in self.tails])
                half = std * widths[layout.variable_index]
                fields["lower"], fields["upper"] = np.clip(
                    [mean - half, mean + half], floor, ceiling
                )
            yield rows, {name: field.astype(values.dtype) for name, field in fields.items()}
