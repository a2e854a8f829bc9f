"""The options that say how to read a file of snapshots."""

import argparse
from typing import Any

KEYS = ("variable", "time_dim", "coords", "mask", "missing", "trajectories")


def add_data_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="a file, folder or glob of snapshots")
    parser.add_argument("--variable", type=_names, help="a name, or several with commas (all)")
    parser.add_argument("--time-dim", help="the dimension that is time, by name or axis number")
    parser.add_argument("--coords", type=_names, help="what locates the points, with commas")
    parser.add_argument("--mask", help="a file that is non-zero at the points to use")
    parser.add_argument(
        "--missing", type=_codes, help="the codes for missing values, with commas, or `none`"
    )
    parser.add_argument("--trajectories", help="`files`, or the dimension that counts runs")


def dataset_keys(options: argparse.Namespace) -> dict[str, Any]:
    """Those that were given, as keys of `dataset=file`."""
    return {key: value for key in KEYS if (value := getattr(options, key)) is not None}


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.removeprefix("[").removesuffix("]").split(",")]


def _codes(text: str) -> list[float] | str:
    try:
        return "none" if text.casefold() == "none" else [float(code) for code in _names(text)]
    except ValueError:
        raise argparse.ArgumentTypeError("give numbers with commas, or none") from None
