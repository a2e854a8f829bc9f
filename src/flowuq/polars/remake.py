"""Remakes what the package ships: `python -m flowuq.polars.remake table` or `model`."""

import argparse
import sys
import tempfile
from pathlib import Path

from flowuq.datamodules.airfoils.campaigns import paper_cases, xfoil_table
from flowuq.datamodules.sources.airfoil_polars import PAPER_TABLE
from flowuq.errors import FlowUQError
from flowuq.experiment import config, runner
from flowuq.experiment.protocol import train_and_score
from flowuq.files.atomic import replacing
from flowuq.inference.surrogate import load
from flowuq.polars.prediction import SHIPPED_MODEL


def remake_table() -> None:
    table = xfoil_table(paper_cases())
    with replacing(PAPER_TABLE) as draft:
        table.to_csv(draft, index=False)


def remake_model() -> None:
    settings, labels = config.compose(["experiment=shipped_polar"])
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "run"
        metrics = train_and_score(
            runner.experiment_of(settings), config.as_yaml(settings), out, labels
        )
        load(out).save(SHIPPED_MODEL)
    for name, value in metrics.items():
        print(f"{name:<28}{value:.4g}")


if __name__ == "__main__":
    remakers = {"table": remake_table, "model": remake_model}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=remakers)
    try:
        remakers[parser.parse_args().what]()
    except FlowUQError as error:
        sys.exit(f"error: {error}")
