"""What `predict`, `quantities` and `statistic` all do before and after their own work."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from flowuq.console import note
from flowuq.datamodules.readers.observations import ObservationsLike
from flowuq.inference.assimilation import Correction
from flowuq.inference.given import NoiseLike, ReadingsLike
from flowuq.inference.history import Checked
from flowuq.inference.observing import prepared

if TYPE_CHECKING:
    from flowuq.inference.surrogate import Surrogate


@contextmanager
def asked_rows(
    surrogate: "Surrogate",
    readings: ReadingsLike | None,
    observations: ObservationsLike | None,
    noise: NoiseLike,
) -> Iterator[tuple[Checked, Correction | None]]:
    """What to predict from. Afterwards, says what the checks made of it."""
    series, correction = prepared(surrogate, readings, observations, noise)
    yield (checked := surrogate.checked(series, noise)), correction
    if correction:
        correction.report()
    checked.explain()
    if (outside := checked.outside).any():
        note(
            f"{int(outside.sum())} of {len(outside)} rows are outside the training data, "
            f"starting at row {int(outside.int().argmax()) + 1}, so their error bars may not "
            "hold. Check the units, gain and offset of each sensor, which is which, and the "
            "order and rate of the rows. Predicted fields mark them as outside_training."
        )
