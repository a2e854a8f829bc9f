"""`flowuq fill`: a record with holes to a whole one."""

import argparse
from pathlib import Path

from flowuq.commands.options import add_data_options, add_level_option, dataset_keys


def configure(parser: argparse.ArgumentParser) -> None:
    add_data_options(parser)
    parser.add_argument("-o", "--out", type=Path, required=True, help="the NetCDF file to write")
    add_level_option(parser)
    parser.add_argument("--cf", action="store_true", help="write only what CF conventions allow")
    parser.add_argument("--seed", type=int, default=0, help="picks the values to test the bands on")


def run(options: argparse.Namespace) -> None:
    import numpy as np

    from flowuq.datamodules.readers.fields import data_files
    from flowuq.datamodules.sources.read import read_snapshots
    from flowuq.holes.filling import FILLED, fill_snapshots

    FILLED.check(options.out, [*data_files(options.data), options.mask and Path(options.mask)])
    snapshots, _ = read_snapshots(options.data, dataset_keys(options), "option")
    fill_snapshots(snapshots, options.level, options.seed, options.out, options.cf)
    holes = sum(int(np.isnan(frame).sum()) for frame in snapshots.values)
    print(f"Filled {holes:,} of {snapshots.values.size:,} values, and wrote {options.out}")
