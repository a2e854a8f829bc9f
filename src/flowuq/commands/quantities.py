"""`flowuq quantities`: indices, fluxes, regional means and point values, with error bars."""

import argparse
from pathlib import Path

from flowuq.commands.options import add_input_options, add_model_options, import_modules
from flowuq.files.run_folder import training_files


def configure(parser: argparse.ArgumentParser) -> None:
    add_input_options(parser)
    for option, text in {
        "--weights": "maps w on the data's grid; each gives the sum of w times the field",
        "--regions": "masks; each gives the area-weighted mean where it is not zero",
        "--points": "a table with a column for each coordinate, and optionally name",
    }.items():
        parser.add_argument(option, type=Path, metavar="FILE", help=text)
    parser.add_argument(
        "--window", type=int, default=1, metavar="N", help="take means over N consecutive rows (1)"
    )
    parser.add_argument("-o", "--out", type=Path, required=True, help="the CSV file to write")
    add_model_options(parser)


def run(options: argparse.Namespace) -> None:
    from flowuq.datamodules.readers.tables import write_table
    from flowuq.inference.quantities import QUANTITY_TABLE
    from flowuq.inference.surrogate import load

    files = {name: vars(options)[name] for name in ("weights", "regions", "points", "observations")}
    inputs = options.readings, *files.values(), *training_files(options.model)
    QUANTITY_TABLE.check(options.out, inputs)
    import_modules(options.modules)
    table = load(options.model).quantities(
        options.readings, **files, window=options.window, level=options.level, noise=options.noise
    )
    QUANTITY_TABLE.check(options.out)
    write_table(options.out, table)
    print(f"Wrote {len(table)} row{'s' * (len(table) != 1)} to {options.out}")
