"""The wind-tunnel polars that the shipped model learns from. They are not part of the project.

NACA Report 824 (Abbott, von Doenhoff and Stivers), digitised by G. Siemens, and the UIUC
Low-Speed Airfoil Tests (Selig and others).
"""

import os
import re
from pathlib import Path

import numpy as np
import pandas as pd

from flowuq.datamodules.readers.airfoils.coordinates import read_coordinates
from flowuq.errors import FlowUQError


def reference_measurements() -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    """The table, with each run's `trip_top` and `trip_bottom`, and the outlines."""
    folder = Path(os.environ.get("FLOWUQ_REFERENCE_DATA", "")) / "tunnel"
    if not (folder / "polars.csv").is_file():
        raise FlowUQError(
            f"{folder / 'polars.csv'} is missing. Set FLOWUQ_REFERENCE_DATA to the folder that "
            "holds tunnel/polars.csv and tunnel/coords."
        )
    table = pd.read_csv(folder / "polars.csv")
    notes = table["note"].fillna("")
    trips = [
        _trips(note) if on else (1, 1) for note, on in zip(notes, table["tripped"], strict=True)
    ]
    table[["trip_top", "trip_bottom"]] = np.array(trips, float)
    table.loc[notes.str.contains("Cm @ 500,000 is incorrect") & (table["re"] > 4.5e5), "cm"] = (
        np.nan
    )
    names = table["airfoil"].unique()
    return table, {name: read_coordinates(folder / "coords" / f"{name}.dat") for name in names}


def _trips(note: str) -> tuple[float, float]:
    """x / c on each surface. With no note it is NACA's standard roughness, from the nose."""
    stated = re.sub(r"\(.*?\)", "", note)  # brackets hold the trip's size
    places = [float(word) / 100 for word in re.findall(r"([\d.]+)%", stated)]
    return (*places, 1.0)[:2] if places else (0.0, 0.0)  # type: ignore[return-value]
