"""Runs one function on every rank of a process group.

Lightning's own launchers start the user's script again in each rank. Under `ddp` that repeats a
whole sweep, and `ddp_spawn` fails in notebooks, in scripts with no main guard and under joblib.
"""

import os
import pickle
import signal
import socket
import tempfile
from collections.abc import Callable
from concurrent.futures import as_completed
from pathlib import Path
from typing import TypeVar

import cloudpickle
import torch
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from flowuq.errors import FlowUQError
from flowuq.experiment.processes import end_with, thread_limits

Result = TypeVar("Result")


def on_every_rank(work: Callable[[], Result], ranks: int, device: str) -> Result:
    """Rank 0's result. The first rank to fail ends the others, and its error is raised here."""
    task = cloudpickle.dumps(work)
    loopback = socket.if_nameindex()[0][1]
    environment = thread_limits(torch.get_num_threads() // ranks) | {"GLOO_SOCKET_IFNAME": loopback}
    pool = ProcessPoolExecutor(ranks, initializer=_start, initargs=(os.getpid(),), env=environment)
    # The ranks meet in a file, because jobs side by side could race for a free port.
    with tempfile.TemporaryDirectory() as folder:
        try:
            futures = [
                pool.submit(_rank, task, rank, ranks, device, str(Path(folder) / "store"))
                for rank in range(ranks)
            ]
            for future in as_completed(futures):
                future.result()
            return pickle.loads(futures[0].result())
        except BrokenProcessPool as error:
            raise FlowUQError(
                "A training process died, perhaps for lack of memory. Run the same command again "
                "to resume, or lower model.batch_size."
            ) from error
        finally:
            pool.shutdown(kill_workers=True)


def _start(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    end_with(parent)


def _rank(task: bytes, rank: int, ranks: int, device: str, store: str) -> bytes:
    # LOCAL_RANK tells Lightning that the processes are already there.
    os.environ.update(LOCAL_RANK=str(rank), NODE_RANK="0")
    if device == "cuda":
        torch.cuda.set_device(rank)
    torch.distributed.init_process_group(
        "nccl" if device == "cuda" else "gloo",
        store=torch.distributed.FileStore(store, ranks),
        rank=rank,
        world_size=ranks,
    )
    # As bytes, tensors do not come back as shared memory that dies with this process.
    return pickle.dumps(pickle.loads(task)())
