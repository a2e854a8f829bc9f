"""`flowuq predict`: readings and observations to fields."""

import argparse
from pathlib import Path

from flowuq.commands.options import add_input_options, add_model_options, import_modules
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
