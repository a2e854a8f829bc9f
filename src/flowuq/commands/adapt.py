"""`flowuq adapt`: the shipped airfoil model, adapted to your wind tunnel."""

import argparse
from pathlib import Path

from flowuq.commands.polar import add_trip_option


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("polars", type=Path, help="a file, folder or glob of measured polars")
    parser.add_argument(
        "--coordinates", type=Path, help="the folder of their shapes, if it is not theirs"
    )
    add_trip_option(parser, "x/c of the trips on each surface, if the polars do not say")
    parser.add_argument(
        "-o", "--out", type=Path, required=True, help="the file to write, for flowuq polar --run"
    )


def run(options: argparse.Namespace) -> None:
    from flowuq.polars.airfoil_model import MODEL_FILE
    from flowuq.polars.own_tunnel import adapt

    MODEL_FILE.check(options.out, [options.polars])
    adapt(options.polars, options.coordinates, options.trip).save(options.out)
    print(f"Wrote {options.out}. Predict with: flowuq polar SHAPE --re RE --run {options.out}")
