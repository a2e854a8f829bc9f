"""`flowuq train`, which is also `python train.py`."""

import argparse
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "overrides", nargs="*", metavar="key=value", help="such as dataset=file model=pnn seed=1"
    )
    parser.add_argument(
        "--config-dir", "-cd", type=Path, help="a folder with config groups of your own"
    )
    parser.add_argument(
        "--cfg", nargs="?", const="job", choices=["job"], help="print every setting and stop"
    )


def run(options: argparse.Namespace) -> None:
    from flowuq.experiment import config, job

    settings, labels = config.compose(options.overrides, options.config_dir)
    if options.cfg:
        print(job.as_yaml(settings), end="")
        return
    folder, metrics = job.train(settings, labels)
    job.show(folder, metrics)
