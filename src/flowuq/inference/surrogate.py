"""A trained, calibrated model that turns readings into fields."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import pandas as pd
import torch
import xarray as xr
from torch import Tensor

from flowuq.datamodules.clock import DATE, Clock
from flowuq.datamodules.examples import OutsideTraining, Scaling, Series
from flowuq.datamodules.offsets import window_offsets
from flowuq.datamodules.readers.maps import MapsLike
from flowuq.datamodules.readers.observations import ObservationsLike
from flowuq.datamodules.readers.quantities import PointsLike, read_quantities
from flowuq.errors import FlowUQError
from flowuq.inference import storage
from flowuq.inference.asking import asked_rows
from flowuq.inference.assimilation import Correction
from flowuq.inference.batches import standardised_chunks
from flowuq.inference.conditioning import Conditioner
from flowuq.inference.destination import results_for
from flowuq.inference.following import Follower
from flowuq.inference.given import NoiseLike, ReadingsLike, as_series, check_options
from flowuq.inference.history import Checked, History
from flowuq.inference.quantities import quantity_table
from flowuq.inference.results import OutputLayout
from flowuq.inference.statistics import Statistic, sampled_statistic
from flowuq.inference.stream import Stream
from flowuq.models.base import Predictor, SequentialPredictor
from flowuq.uncertainty.calibration import Calibration
from flowuq.uncertainty.censored import Bound, Censored
from flowuq.uncertainty.distribution import Distribution
from flowuq.uncertainty.monitor import Monitor
from flowuq.uncertainty.process.model import ErrorProcess
from flowuq.uncertainty.remoteness import Remoteness, widened
from flowuq.uncertainty.uniform_calibration import UniformCalibration
from flowuq.uncertainty.windows import WindowModel


@dataclass(frozen=True, eq=False)
class Surrogate:
    """A trained model, as `fit` and `load` return it."""

    sensor_names: tuple[str, ...]
    """In the order of a row of readings."""
    sensor_units: tuple[str, ...]
    """Empty where unknown."""
    parameter_names: tuple[str, ...]
    shape: OutputLayout
    reading_scaling: Scaling
    parameter_scaling: Scaling
    target_scaling: Scaling
    noise_std: Tensor
    """(sensors,): the noise that it was trained with, in physical units."""
    predictor: Predictor
    calibration: Calibration | UniformCalibration | None
    windows: WindowModel | None
    """The usual windows of readings, training noise included; None where none are needed."""
    monitor: Monitor | None
    """What checks new windows against them; None without sensors, and in format 1."""
    novelty: OutsideTraining
    time_step: float | None
    tail: Series | None
    """The last training readings: the history of any that carry on from them."""
    future: int = 0
    """The most later steps that a result may use."""
    offsets: tuple[int, ...] = ()
    """The steps of its windows from the present, if any are later ones."""
    process: ErrorProcess | None = None
    """How its errors hang together in space and time."""
    clock: Clock | None = None
    observation_noise: tuple[float, ...] = ()
    """For each variable: the standard deviation of observations that declare none."""
    remoteness: Remoteness = field(default_factory=Remoteness)
    bounds: tuple[Bound, ...] = ()
    studied: Tensor | None = None
    """(runs, parameters): what set its training runs apart, in physical units."""

    @property
    def lags(self) -> int:
        """The most readings that one prediction draws on, the present one included."""
        return max(part.lags for part in (self.predictor, self.windows, self.monitor) if part)

    @property
    def ahead(self) -> int:
        """How many later readings it really uses, of the `future` that it may."""
        return max(self.offsets, default=0)

    @property
    def reading_step(self) -> float | None:
        """The spacing that the readings' times must keep to, if the model uses past readings."""
        return self.time_step if self.predictor.lags > 1 else None

    @property
    def takes_readings(self) -> bool:
        """False for a model that has only the time and observations to go by."""
        return bool(self.sensor_names) or self.parameter_names not in ((), (DATE,))

    @cached_property
    def row_scaling(self) -> Scaling:
        """`target_scaling` for all the steps of a row. Its centre is the training mean."""
        return self.target_scaling.repeated(self.shape.step_count)

    def save(self, folder: str | Path) -> None:
        """Write the model to a folder, for `load`."""
        storage.save(Path(folder), self)

    def export(self, path: str | Path, level: float = 0.95, with_time: bool = False) -> str:
        """Write an ONNX file that turns a window of readings into the field, and describe it.

        `with_time` adds the input `time`, with which the bands grow with the time since training.
        """
        from flowuq.inference.export.onnx_file import export

        return export(self, Path(path), level, with_time)

    def predict(
        self,
        readings: ReadingsLike | None = None,
        level: float | None = 0.95,
        noise: NoiseLike = None,
        samples: int = 0,
        out: str | Path | None = None,
        observations: ObservationsLike | None = None,
        cf: bool = False,
        *,
        mean_only: bool = False,
    ) -> xr.Dataset:
        """The field for each row of `readings`: a CSV file, a table, or (rows, sensors) numbers.

        `level` is the probability between `lower` and `upper`; None leaves both out. `noise` is the
        readings' standard deviation in their units, one for all or by sensor name. With `out`, the
        result is streamed to that NetCDF file and returned lazily; `cf` keeps it strictly to the CF
        conventions. A .pvd or .vtu file gets the fields as VTK, and they are not returned.

        `observations` is a file or table of `time`, the coordinates and `value`, measured anywhere.
        With them, the result has every step from the first time to the last.

        `samples=N` adds N possible fields for each row, which are coherent in space and time.
        `mean_only` leaves out `std`, `lower` and `upper`, which saves their time and memory.
        """
        check_options(level, samples)
        with asked_rows(self, readings, observations, noise) as (checked, correction):
            series = checked.series
            layout = self.shape, len(series), series.time, None if mean_only else level, samples
            results = results_for(out, *layout, cf=cf)
            results.add_parameters(self.parameter_names, series.parameters)
            with results:
                chunks = self.predictions(checked, None, samples, None, correction, samples > 0)
                for rows, prediction in chunks:
                    results.add(rows, prediction, checked.outside[rows], not mean_only)
                results.annotate(correction.counts() if correction else {})
        return results.dataset()

    def quantities(
        self,
        readings: ReadingsLike | None = None,
        weights: MapsLike | None = None,
        window: int = 1,
        *,
        regions: MapsLike | None = None,
        points: PointsLike | None = None,
        observations: ObservationsLike | None = None,
        level: float = 0.95,
        noise: NoiseLike = None,
    ) -> pd.DataFrame:
        """A table of `time`, `quantity`, `mean`, `std`, `lower` and `upper`. No field is kept.

        Each map of `weights` gives Σ w·field, each mask of `regions` the area-weighted mean, and
        each row of `points` the interpolated value. All are means over `window` consecutive rows.
        """
        check_options(level)
        asked = read_quantities(self.shape.layout, weights, regions, points)
        with asked_rows(self, readings, observations, noise) as rows:
            return quantity_table(self, *rows, asked, window, level)

    def statistic(
        self,
        readings: ReadingsLike | None,
        function: Statistic,
        samples: int = 200,
        window: int | None = None,
        *,
        observations: ObservationsLike | None = None,
        level: float = 0.95,
        noise: NoiseLike = None,
    ) -> xr.Dataset:
        """`mean`, `std`, `lower` and `upper` of any `function` of the field, from samples.

        It takes one sample as a `DataArray` over time and space, and returns a number or an array.
        It gets all the rows, or each `window` of consecutive rows in turn.
        """
        check_options(level, samples)
        with asked_rows(self, readings, observations, noise) as rows:
            return sampled_statistic(self, *rows, function, samples, window, level)

    def stream(self, level: float | None = 0.95, noise: NoiseLike = None) -> Stream:
        """A function that takes one reading at a time and returns its field."""
        check_options(level)
        return Stream(self, level, noise)

    def series(self, readings: ReadingsLike) -> Series:
        """The readings, checked and put in the order of `sensor_names` and of time."""
        names = self.sensor_names, self.parameter_names
        return as_series(readings, *names, self.reading_step, self.sensor_units)

    def checked(self, series: Series, noise: NoiseLike = None) -> Checked:
        """The rows with their histories, their noise and their flags."""
        return History(self, noise).extend(series)

    def distributions(
        self, series: Series, noise: NoiseLike = None
    ) -> Iterator[tuple[slice, Distribution]]:
        """The calibrated prediction, in physical units, for a few rows at a time."""
        return self.predictions(self.checked(series, noise))

    def predictions(
        self,
        checked: Checked,
        rows: Tensor | None = None,
        samples: int = 0,
        conditioner: Conditioner | Follower | None = None,
        correction: Correction | None = None,
        is_joint: bool = True,
    ) -> Iterator[tuple[slice, Distribution]]:
        """The same for some of the checked `rows`, in chunks that leave room for `samples`.

        Without `is_joint` it is quicker, and only the marginal distributions hold.
        """
        if correction:
            # Observations use the readings round their own steps, so the two share `future`.
            checked = replace(checked, ahead=self.future - correction.assimilation.smoother.future)
        rows = torch.arange(len(checked.series)) if rows is None else rows
        conditioner = conditioner or self.conditioner()
        chunks = standardised_chunks(
            self, checked, rows, samples, conditioner, correction, is_joint
        )
        for among_all, prediction in correction(chunks) if correction else chunks:
            yield among_all, self.physical(prediction)

    def conditioner(self) -> Conditioner | Follower:
        if isinstance(self.predictor, SequentialPredictor):
            return Follower(self.predictor, self.calibrated)
        return self._conditioner

    @cached_property
    def _conditioner(self) -> Conditioner:
        """One for all calls, since a dead sensor's doubt is the same in the next."""
        offsets = torch.tensor(self.offsets) if self.offsets else window_offsets(self.lags - 1)
        return Conditioner(self.predictor, self.windows, offsets)

    def physical(self, prediction: Distribution) -> Distribution:
        """In the data's units, and within its bounds. This comes last of all."""
        coefficients = prediction.coefficients
        if coefficients and len(self.shape.layout.variables) == 1:
            in_units = Scaling(torch.zeros(()), self.target_scaling.unit[0])
            coefficients = coefficients.changed(scaling=in_units)
        prediction = prediction.changed(scaling=self.row_scaling, coefficients=coefficients)
        return Censored.of(prediction, self.bounds)

    def calibrated(self, raw: Distribution, remote: Tensor | None = None) -> Distribution:
        """`remote` is what `remoteness` gives for these rows."""
        if self.calibration is None:
            return raw
        if remote is None:
            return self.calibration(raw)
        factor, horizon = remote.T
        return self.calibration(
            widened(raw, factor) if self.remoteness.unfamiliarity else raw, horizon
        )


def load(folder: str | Path) -> Surrogate:
    """The model in a run folder, or one that `Surrogate.save` wrote."""
    folder = Path(folder)
    surrogate = storage.load(folder)
    if not isinstance(surrogate, Surrogate):
        raise FlowUQError(f"{folder} is not a model of fields. Give a run folder of flowuq train.")
    return surrogate
