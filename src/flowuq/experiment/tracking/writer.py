"""The process that talks to W&B: a request in JSON on each line of stdin, a reply on stdout."""

import importlib
import json
import os
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

os.environ["WANDB_ERROR_REPORTING"] = "false"  # read as wandb is imported
sys.modules["pandas"] = None  # type: ignore[assignment]  # W&B imports it if it can, to no use here

import wandb  # noqa: E402

UPLOAD_SECONDS = 900


def has_login() -> bool:
    os.environ["WANDB_MODE"] = "online"
    return wandb.login(prompt=False, verify=False)


def write(
    *,
    mode: Literal["online", "offline"],
    folder: str,
    identity: dict[str, Any],
    project: str,
    entity: str | None,
    history: list[dict[str, float]],
    metrics: dict[str, float],
    tables: dict[str, dict[str, Any]],
    images: dict[str, dict[str, Any]],
    model: str | None,
) -> str | None:
    """One whole W&B run, kept under `folder`/wandb. Returns its address, if it is online."""
    own = Path(folder) / "wandb"
    # W&B would take a temporary folder in place of one that it cannot write to.
    own.mkdir(exist_ok=True)
    os.environ.update(WANDB_MODE=mode, WANDB_DATA_DIR=str(own), WANDB_CACHE_DIR=str(own / "cache"))
    if mode == "offline":
        os.environ["WANDB_CONFIG_DIR"] = str(own)
    settings = wandb.Settings(
        console="off",
        symlink=False,
        finish_timeout=UPLOAD_SECONDS,
        finish_timeout_raises=True,
        # These would describe this process, not the training; and the system monitor knows a
        # cloud metadata address, which a run has no reason to ask.
        disable_git=True,
        save_code=False,
        x_disable_machine_info=True,
        x_disable_meta=True,
        x_disable_stats=True,
        x_save_requirements=False,
    )
    run_id = uuid.uuid4().hex[:12]
    with wandb.init(
        entity=entity,
        project=project,
        dir=folder,
        id=run_id,
        mode=mode,
        settings=settings,
        **identity,
    ) as run:
        run.define_metric("train_loss", step_metric="epoch")
        run.define_metric("val_loss", step_metric="epoch")
        for row in history:
            run.log(row)
        run.log(
            metrics
            | {name: wandb.Table(**table) for name, table in tables.items()}
            | {name: wandb.Image(**image) for name, image in images.items()}
        )
        if model:
            artifact = wandb.Artifact(f"model-{run_id}", type="model")
            artifact.add_dir(model, policy="immutable", skip_cache=True)
            run.log_artifact(artifact)
        return run.url if mode == "online" else None


def save_view(entity: str | None, project: str, group: str | None) -> str:
    from flowuq.experiment.tracking.dashboard import build_view

    return build_view(entity or str(wandb.Api().default_entity), project, group).save().url


def serve() -> None:
    # W&B would import these at its first table or image, while the job waits.
    for module in ("numpy", "PIL.PngImagePlugin", "yaml"):
        importlib.import_module(module)
    functions: dict[str, Callable[..., Any]] = {
        "has_login": has_login,
        "write": write,
        "save_view": save_view,
    }
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    for line in sys.stdin:
        request = json.loads(line)
        os.environ.clear()
        os.environ.update(request["environment"], WANDB_ERROR_REPORTING="false")
        os.environ.pop("WANDB_SERVICE", None)  # the caller's own W&B session
        try:
            reply = {"result": functions[request["function"]](**request["arguments"])}
        except Exception as error:
            reply = {"error": str(error) or repr(error)}
        # The next run has other folders, which W&B reads only as it starts.
        wandb.teardown()
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    serve()
