"""`flowuq compare`."""

import argparse
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", type=Path, metavar="RUN_OR_SWEEP")
    parser.add_argument(
        "-o", "--out", type=Path, default=Path("comparison.html"), help="the page to write"
    )


def run(options: argparse.Namespace) -> None:
    from flowuq.experiment.config import upgraded
    from flowuq.report import write_comparison

    write_comparison(options.folders, options.out, upgraded)
    print(f"Report: {options.out}")
