import json

import pytest

from flowuq.commands.cli import main


@pytest.fixture(scope="session")
def train(sensor_table):
    """Train on `flow`, saved in `folder`, and return the run's folder and metrics."""

    def run(folder, flow, *overrides):
        folder.mkdir(exist_ok=True)
        flow.to_netcdf(folder / "flow.nc")
        sensor_table.to_csv(folder / "sensors.csv", index=False)
        files = [f"dataset.path={folder}/flow.nc", f"sensors.file={folder}/sensors.csv"]
        quick = ["dataset=file", "model=gp", "logger=none", "sensors.history=5", "split.test=40"]
        main(["train", *quick, *files, f"out={folder}/run", *overrides])
        return folder / "run", json.loads((folder / "run/metrics.json").read_text())

    return run
