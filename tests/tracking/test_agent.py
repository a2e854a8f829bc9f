"""W&B's own agent runs the example sweep, against the stand-in on loopback."""

import json
import os
import subprocess
import sys
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]


def test_an_agent_drives_train_py_and_gets_the_metric(accepting, overrides, monkeypatch):
    sweep = yaml.safe_load((ROOT / "examples/wandb_sweep.yaml").read_bytes())
    small = [*overrides[:3], "sensors.count=3", "model.epochs=2", "process=null"]
    at = sweep["command"].index("dataset=cylinder")
    sweep["command"][at : at + 1] = small
    drawn = {"model.learning_rate": 2e-05, "model.hidden": [64, 64]}
    assert drawn.keys() == sweep["parameters"].keys()
    start = {
        "type": "run",
        "run_id": "trial1",
        "program": str(ROOT / sweep["program"]),
        "args": {key: {"value": value} for key, value in drawn.items()},
    }
    found = {"config": yaml.safe_dump(sweep), "runs": {"edges": []}}
    accepting.answers |= {
        "SweepWithRuns": {"project": {"sweep": found}},
        "createAgent": {"createAgent": {"agent": {"id": "a"}}},
        # Once the agent's heartbeat names the trial, there is nothing more to start.
        "trial1": {"agentHeartbeat": {"commands": "[]"}},
        "agentHeartbeat": {"agentHeartbeat": {"commands": json.dumps([start])}},
    }
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    agent = [sys.executable, "-m", "wandb", "agent", "--count", "1", "me/flowuq/sweep1"]
    subprocess.run(agent, check=True, timeout=300)

    (run,) = Path("runs").glob("[!.]*")
    model = yaml.safe_load((run / "config.yaml").read_bytes())["model"]
    assert (model["learning_rate"], model["hidden"]) == (2e-05, [64, 64])
    opened = next(body for body in accepting.requests if b"upsertBucket" in body)
    assert {"name": "trial1", "sweep": "sweep1"}.items() <= json.loads(opened)["variables"].items()
    assert accepting.has(sweep["metric"]["name"])
