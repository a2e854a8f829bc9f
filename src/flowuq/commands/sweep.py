"""`flowuq sweep` and `python sweep.py`, which are `flowuq train --multirun`."""

import argparse

from flowuq.commands import train

run = train.run


def configure(parser: argparse.ArgumentParser) -> None:
    train.configure(parser)
    parser.set_defaults(multirun=True)
