"""`flowuq sweep`, which is also `python sweep.py`."""

import argparse
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "overrides",
        nargs="*",
        metavar="key=values",
        help="such as model=pnn,mdn seed=0,1 out=sweeps/a, or sweep=NAME for a named sweep",
    )
    parser.add_argument(
        "--config-dir", "-cd", type=Path, help="a folder with config groups of your own"
    )
    parser.add_argument("--dry-run", action="store_true", help="check and list the jobs, and stop")
    # Hydra's users type this from habit.
    parser.add_argument("--multirun", "-m", action="store_true", help=argparse.SUPPRESS)


def run(options: argparse.Namespace) -> None:
    from flowuq.experiment.sweep.run import sweep

    sweep(options.overrides, options.config_dir, options.dry_run)
