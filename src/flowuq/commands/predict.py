"""`flowuq predict`: readings and observations to fields."""

import argparse
import importlib
from pathlib import Path

from flowuq.errors import FlowUQError
from flowuq.files.run_folder import training_files


def configure(parser: argparse.ArgumentParser) -> None:
    add_input_options(parser)
    parser.add_argument(
        "-o",
        "--out",
        type=Path,
        required=True,
        help="the file to write: .nc, or .pvd or .vtu for VTK",
    )
    parser.add_argument("--cf", action="store_true", help="keep strictly to the CF conventions")
    parser.add_argument(
        "--samples", type=int, default=0, metavar="N", help="add N coherent fields for each row"
    )
    add_model_options(parser)


def add_input_options(parser: argparse.ArgumentParser) -> None:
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
        type=noise_option,
        metavar="STD",
        help="the readings' noise in their units, if you know it: 0.1, or a=0.1,b=20 by sensor",
    )


def noise_option(text: str) -> float | dict[str, float]:
    try:
        if "=" not in text:
            return float(text)
        pairs = (each.rpartition("=") for each in text.split(","))
        return {name.strip(): float(std) for name, _, std in pairs}
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is neither a number, such as 0.1, nor one for each sensor, as in a=0.1,b=20"
        ) from None


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--level", type=float, default=0.95, help="the probability between lower and upper (0.95)"
    )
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


def run(options: argparse.Namespace) -> None:
    from flowuq.inference.destination import check_destination
    from flowuq.inference.surrogate import load

    tables = filter(None, (options.readings, options.observations))
    check_destination(options.out, [*tables, *training_files(options.model)])
    import_modules(options.modules)
    field = load(options.model).predict(
        options.readings,
        options.level,
        options.noise,
        options.samples,
        options.out,
        options.observations,
        cf=options.cf,
    )
    print(f"Wrote {len(field['outside_training'])} rows to {options.out}")
