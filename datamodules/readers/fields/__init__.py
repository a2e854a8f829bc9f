"""Users' fields, from files or from memory.

Each format's module opens a file as an `xarray.Dataset`, lazily where the format allows. From
there one path serves them all: `variables` picks the fields, `bare` names the axes of plain arrays,
`dimensions` tells time from space, and `series` joins the pieces in time.
"""

from flowuq.datamodules.readers.fields.assembly import from_xarray, read_fields
from flowuq.datamodules.readers.fields.choices import Choices, Undecided
from flowuq.datamodules.readers.fields.masks import read_mask
from flowuq.datamodules.readers.fields.paths import data_files

__all__ = ["Choices", "Undecided", "data_files", "from_xarray", "read_fields", "read_mask"]
