"""LaVision's text export, as a change of locale or a spreadsheet leaves it."""

import numpy as np
import pandas as pd
import pytest

import flowuq
from flowuq.datamodules.readers.fields import Choices, read_fields


def davis(folder, separator, decimal):
    x, y = np.meshgrid([0.5, 1.5, 2.5], [0.25, 0.75])
    for step in range(2):
        table = pd.DataFrame({"x": x.ravel(), "y": y.ravel(), "u": x.ravel() + step, "v": 0.5})
        rows = table.to_csv(sep="\t", decimal=decimal, header=False, index=False)
        title = '#DaVis 8.1 2D-vector 16 3 2 "position" "mm" "position" "mm" "velocity" "m/s"\n'
        (folder / f"B{step}.txt").write_text(title + rows.replace("\t", separator))
    return read_fields(folder, Choices("u"))


@pytest.mark.parametrize(
    ("separator", "decimal"), [("\t", ","), (";", ","), (",", "."), (" ", ".")]
)
def test_davis_with_any_separator(tmp_path, separator, decimal):
    np.testing.assert_array_equal(
        davis(tmp_path, separator, decimal).values[1], [1.5, 2.5, 3.5] * 2
    )


def test_davis_with_commas_for_both_is_refused(tmp_path):
    with pytest.raises(flowuq.FlowUQError, match="8 cells"):
        davis(tmp_path, ",", ",")
