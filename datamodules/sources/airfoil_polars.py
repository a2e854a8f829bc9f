"""`dataset=airfoil_polars`: the paper's XFOIL table, your own polars, or generated shapes."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from pydantic import PositiveInt

from flowuq.datamodules.airfoils import campaigns
from flowuq.datamodules.airfoils.polars import Polars
from flowuq.datamodules.readers.airfoils.polar_files import read_polars
from flowuq.datamodules.snapshots import Source
from flowuq.errors import FlowUQError
from flowuq.solvers.airfoil.naca import naca_coordinates

PAPER_TABLE = Path(campaigns.__file__).with_name("paper_polars.csv.xz")


@dataclass(frozen=True)
class AirfoilPolars(Source):
    path: Path | None
    coordinates: Path | None
    generated: PositiveInt | None

    only_task = "polar"

    def __post_init__(self) -> None:
        if self.path and self.generated:
            raise FlowUQError("Set dataset.path or dataset.generated, not both.")
        if self.coordinates and not self.path:
            raise FlowUQError("dataset.coordinates needs polars to go with it. Set dataset.path.")

    def load(self) -> Polars:
        if self.path:
            return read_polars(
                self.path.expanduser(), self.coordinates and self.coordinates.expanduser()
            )
        if self.generated:
            cases = [(f"shape{at}", campaigns.plain_case(at)) for at in range(self.generated)]
            outlines = {name: case.outline for name, case in cases}
            return Polars.from_table(campaigns.xfoil_table(cases), outlines)
        table = pd.read_csv(PAPER_TABLE)
        names = table["airfoil"].unique()
        return Polars.from_table(table, {name: naca_coordinates(name) for name in names})
