"""Calls into `writer`, which runs in a process of its own.

There W&B starts up while the model trains, and cannot crash the job, print on its console or
touch a W&B run that the caller has open. One process serves every job of this one, and ends
with it.
"""

import json
import os
import subprocess
import sys
from typing import Any

from flowuq.errors import FlowUQError

_writers: dict[int, subprocess.Popen[str]] = {}  # by process id, so that a fork starts its own


def start() -> subprocess.Popen[str]:
    writer = _writers.get(os.getpid())
    if writer is None or writer.poll() is not None:
        writer = _writers[os.getpid()] = subprocess.Popen(
            [sys.executable, "-P", "-m", "flowuq.experiment.tracking.writer"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            encoding="utf-8",
        )
    return writer


def call(function: str, /, **arguments: Any) -> Any:
    writer = start()
    assert writer.stdin
    assert writer.stdout
    request = {"function": function, "arguments": arguments, "environment": dict(os.environ)}
    try:
        print(json.dumps(request), file=writer.stdin, flush=True)
        line = writer.stdout.readline()
        if not line:
            raise FlowUQError("W&B's process died. Check that `python -c 'import wandb'` works.")
    except BaseException:
        # Its late answer would be taken for the next call's.
        writer.kill()
        writer.wait()
        raise
    reply = json.loads(line)
    if "error" in reply:
        raise FlowUQError(f"W&B says: {reply['error']}")
    return reply["result"]
