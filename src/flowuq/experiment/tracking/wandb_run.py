"""What a W&B run holds."""

import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from hydra.core.utils import env_override

from flowuq.experiment.tracking.base import Tracker

if TYPE_CHECKING:
    import pandas as pd
    import wandb

    from flowuq.report.pictures import Picture


def with_valid_names(values: Mapping[str, Any]) -> dict[str, Any]:
    """Keys as W&B wants them, of letters, digits and `_`, and still all different."""
    valid: dict[str, Any] = {}
    for key, value in values.items():
        name = re.sub(r"\W|^(?=\d)", "_", key.lstrip("+"), flags=re.ASCII)
        while name in valid or (name != key and name in values):
            name += "_"
        valid[name] = value
    return valid


def staging_in(folder: Path) -> AbstractContextManager[None]:
    """Keeps artifacts and tables at their final place, since a run records their absolute paths."""
    return env_override({"WANDB_DATA_DIR": str(folder.resolve() / "wandb")})


def as_table(table: "pd.DataFrame") -> "wandb.Table":
    import wandb

    cells = table.astype(object).where(table.notna(), None)
    return wandb.Table(columns=list(table.columns), data=cells.to_numpy().tolist())


@dataclass
class LiveRun(Tracker):
    run: "wandb.Run"
    opened: ExitStack
    """Closing it finishes the run, and moves it into the run folder."""

    def lightning_logger(self, logs: Path) -> Any:
        from flowuq.experiment.tracking.wandb_logger import ForgivingWandbLogger

        return ForgivingWandbLogger(save_dir=logs, experiment=self.run)

    def finish(self, folder: Path, pictures: "Sequence[Picture]") -> None:
        with self.opened, staging_in(folder):
            self._log_results(folder, pictures)

    def _log_results(self, folder: Path, pictures: "Sequence[Picture]") -> None:
        import pandas as pd
        import wandb

        from flowuq.report.animation import Animation
        from flowuq.report.finished import FinishedRun

        finished = FinishedRun(folder)
        details = finished.details
        # Logged beside the metrics too, since W&B draws lines only against what is logged.
        levels = {
            "sensors_count": len(finished.sensors) + finished.observations_per_step,
            "noise_level": finished.settings["noise"]["level"],
        }
        self.run.config.update(levels | {"chosen": details["choices"]}, allow_val_change=True)
        tables = {
            "calibration_curve": pd.DataFrame(details.get("calibration_curve")),
            "by_region": finished.by_region.reset_index(),
            "by_step": pd.DataFrame(details.get("by_step")).rename_axis("step").reset_index(),
        }
        images = {}
        scratch = Path(self.opened.enter_context(TemporaryDirectory()))
        for number, picture in enumerate(p for p in pictures if not isinstance(p, Animation)):
            (path := scratch / f"{number}.png").write_bytes(picture.png)
            images[f"figures/{picture.key}"] = wandb.Image(str(path), caption=picture.title)
        filled = {name: as_table(table) for name, table in tables.items() if len(table)}
        self.run.log(with_valid_names(finished.metrics) | levels | filled | images)
        name = re.sub(r"[^\w.-]", "_", f"model-{self.run.id}", flags=re.ASCII)
        artifact = wandb.Artifact(name, type="model")
        for file in (folder.resolve() / "model").iterdir():
            artifact.add_file(str(file), policy="immutable", skip_cache=True)
        self.run.log_artifact(artifact)
