"""`flowuq suggest`: the parameters to simulate next, as CSV on standard output."""

import argparse
from pathlib import Path


def _range(text: str) -> tuple[str, tuple[float, float]]:
    name, _, ends = text.rpartition("=")
    try:
        low, high = map(float, ends.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text} is not NAME=LOW,HIGH") from None
    return name, (low, high)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, help="the run folder of a parameter study")
    parser.add_argument("--count", type=int, default=1, help="how many runs to suggest (1)")
    parser.add_argument(
        "--range",
        type=_range,
        action="append",
        default=[],
        metavar="NAME=LOW,HIGH",
        help="where a parameter may lie, if not within the training runs' range; may be repeated",
    )
    parser.add_argument("--candidates", type=Path, help="a table of parameters to choose among")


def run(options: argparse.Namespace) -> None:
    from flowuq.datamodules.readers.tables import as_csv
    from flowuq.inference.suggestions import suggest

    ranges = dict(options.range)
    table = suggest(options.run, options.count, ranges=ranges, candidates=options.candidates)
    print(as_csv(table), end="")
