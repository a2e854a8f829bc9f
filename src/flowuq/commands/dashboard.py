"""`flowuq dashboard`."""

import argparse
from importlib.util import find_spec

from flowuq.errors import FlowUQError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--project", help="default: that of `logger.project`")
    parser.add_argument("--entity", help="a W&B team; default: your own")
    parser.add_argument("--group", help="show one sweep only: the name of its folder")


def run(options: argparse.Namespace) -> None:
    from flowuq.experiment import config

    if find_spec("wandb_workspaces") is None:
        raise FlowUQError("flowuq dashboard needs one more package: pip install wandb-workspaces")
    given = {key: value for key in ("project", "entity") if (value := getattr(options, key))}
    logger = config.component("logger", "online", **given)
    print(f"Dashboard: {logger.save_dashboard(options.group)}")
