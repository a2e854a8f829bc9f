"""The `flowuq` command. Each sub-command is a module of `flowuq.commands`, imported on use."""

import argparse
import importlib
import sys
from collections.abc import Sequence

from flowuq.errors import FlowUQError

COMMANDS = {
    "train": "train a model and write a run folder",
    "sweep": "train many settings in parallel, or search for the best",
    "predict": "turn readings into fields with a trained model",
    "quantities": "indices, regional means and point values of the field, with error bars",
    "export": "write a fixed-sensor model as ONNX, to run it outside Python",
    "fill": "fill the holes of a record, with error bars",
    "place": "choose where to put sensors",
    "suggest": "choose the parameters to simulate next",
    "inspect": "show what flowuq understands of a data file",
    "polar": "lift, drag and moment of airfoils, with error bars",
    "adapt": "adapt the airfoil model to the polars of your wind tunnel",
    "compare": "put runs and sweeps side by side in one report",
    "dashboard": "save a view of the runs in W&B",
}


def main(arguments: Sequence[str] | None = None) -> None:
    """A command's module has `configure(parser)` and `run(options)`."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    parser = argparse.ArgumentParser(
        prog="flowuq", description="Fluid-flow surrogates with error bars that hold."
    )
    choices = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    parsers = {
        name: choices.add_parser(name, help=text, description=text)
        for name, text in COMMANDS.items()
    }
    name = parser.parse_args(arguments[:1]).command
    command = importlib.import_module(f"flowuq.commands.{name}")
    command.configure(parsers[name])
    try:
        command.run(parsers[name].parse_intermixed_args(arguments[1:]))
    except FlowUQError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {error}. Check the path, its permissions and the free space.")
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)
