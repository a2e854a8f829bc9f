"""`flowuq export`: a fixed-sensor model as an ONNX file, to run outside Python."""

import argparse
from pathlib import Path

from flowuq.commands.options import add_model_options, import_modules


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="RUN", help="a run folder or a saved model")
    parser.add_argument("-o", "--out", type=Path, required=True, help="the ONNX file to write")
    parser.add_argument(
        "--with-time",
        action="store_true",
        help="add the input `time`, so that the bands grow with the time since training",
    )
    add_model_options(parser)


def run(options: argparse.Namespace) -> None:
    from flowuq.inference.surrogate import load

    import_modules(options.modules)
    description = load(options.model).export(options.out, options.level, options.with_time)
    print(f"Wrote {options.out}\n{description}")
