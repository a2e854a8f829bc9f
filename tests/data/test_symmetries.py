import numpy as np
import pytest
import xarray as xr

from flowuq.datamodules.snapshots import Snapshots
from flowuq.datamodules.symmetries import Move, Symmetries
from flowuq.errors import FlowUQError


def flow(y):
    """u is even about y = 1 and v odd. Both have the period 2 in x."""
    coords = {"time": [0], "y": y, "x": np.arange(8) / 2}
    across, along = np.meshgrid(y - 1, np.pi * coords["x"], indexing="ij")
    fields = {"u": across**2 * np.sin(along), "v": across * np.cos(along)}
    return Snapshots.from_fields({k: xr.DataArray(v[None], coords) for k, v in fields.items()})


@pytest.mark.parametrize("y", [np.linspace(0, 2, 5), np.linspace(2, 0, 6)])
@pytest.mark.parametrize(
    ("move", "is_kept"),
    [
        (Move(reflect={"y": 1}, negate=("v",)), True),
        (Move(reflect={"y": 1}), False),
        (Move(shift={"x": 2.01}), True),
        (Move(shift={"x": 1}), False),
        (Move(shift={"x": 1}, negate=("u", "v")), True),
        (Move(reflect={"x": 0}, shift={"x": 1}, negate=("v",)), True),
    ],
)
def test_a_move_keeps_the_field_that_has_its_symmetry(y, move, is_kept):
    data = flow(y)
    ((source, sign),) = Symmetries(moves=(move,)).generators(data.layout)
    field = data.values.reshape(2, -1)
    assert np.allclose(sign[:, None] * field[:, source], field) == is_kept


@pytest.mark.parametrize(
    ("move", "message"),
    [
        (Move(reflect={"y": 0.5}), "the grid's middle is at 1"),
        (Move(shift={"x": 0.7}), "which are 0.5 apart"),
        (Move(shift={"z": 1}), "moves names z"),
        (Move(negate=("w",)), "negates w, but the data has u"),
    ],
)
def test_a_move_that_does_not_fit_the_grid_is_refused(move, message):
    with pytest.raises(FlowUQError, match=message):
        Symmetries(moves=(move,)).check(flow(np.linspace(0, 2, 5)).layout)
