"""The options that several commands share."""

import argparse
import importlib
from pathlib import Path
from typing import Any

from flowuq.errors import FlowUQError

DATASET_KEYS = ("variable", "time_dim", "coords", "mask", "missing", "trajectories")


def add_data_options(parser: argparse.ArgumentParser) -> None:
    """How to read a file of snapshots."""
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
    return {key: value for key in DATASET_KEYS if (value := getattr(options, key)) is not None}


def add_input_options(parser: argparse.ArgumentParser) -> None:
    """A trained model, and what it is to predict from."""
    parser.add_argument("model", type=Path, metavar="RUN", help="a run folder or a saved model")
    parser.add_argument(
        "readings",
        type=Path,
        nargs="?",
        help="a table with a column for each sensor, and optionally time",
    )
    parser.add_argument(
        "--observations",
        type=Path,
        metavar="TABLE",
        help="values measured anywhere: a table of time, the coordinates and value",
    )
    parser.add_argument(
        "--noise",
        type=_noise,
        metavar="STD",
        help="the readings' noise in their units, if you know it: 0.1, or a=0.1,b=20 by sensor",
    )


def add_level_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--level", type=float, default=0.95, help="the probability between lower and upper (0.95)"
    )


def add_model_options(parser: argparse.ArgumentParser) -> None:
    add_level_option(parser)
    parser.add_argument(
        "--import",
        dest="modules",
        action="append",
        default=[],
        metavar="MODULE",
        help="a module of yours that the model needs",
    )


def import_modules(modules: list[str]) -> None:
    for module in modules:
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise FlowUQError(f"--import {module} failed: {error}. Put it on PYTHONPATH.") from None


def _noise(text: str) -> float | dict[str, float]:
    try:
        if "=" not in text:
            return float(text)
        pairs = (each.rpartition("=") for each in text.split(","))
        return {name.strip(): float(std) for name, _, std in pairs}
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is neither a number, such as 0.1, nor one for each sensor, as in a=0.1,b=20"
        ) from None


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.removeprefix("[").removesuffix("]").split(",")]


def _codes(text: str) -> list[float] | str:
    try:
        return "none" if text.casefold() == "none" else [float(code) for code in _names(text)]
    except ValueError:
        raise argparse.ArgumentTypeError("give numbers with commas, or none") from None
