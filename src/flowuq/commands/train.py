"""`flowuq train`, which is also `python train.py`."""

import argparse
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("overrides", nargs="*", metavar="key=value", help="such as dataset=file model=pnn seed=1")
    add("--multirun", "-m", action="store_true", help="sweep values such as seed=0,1,2")
    add("--config-dir", "-cd", type=Path, help="a folder with config groups of your own")
    add("--config-path", "-cp", type=Path, metavar="RUN", help="start from this run's settings")
    add("--config-name", "-cn", metavar="NAME", help="their file, if it is not config.yaml")
    add("--cfg", nargs="?", const="job", choices=["job"], help="print every setting and stop")
    add("--dry-run", action="store_true", help="check the settings, list a sweep's jobs, and stop")


def run(options: argparse.Namespace) -> None:
    from flowuq.console import note
    from flowuq.experiment import config, runner
    from flowuq.experiment.overrides import key_of, quoted, refuse

    overrides = options.overrides
    if options.config_path or options.config_name:
        refuse(overrides, "experiment=", "The stored config takes the experiment's place.")
        name = (options.config_name or "config").removesuffix(".yaml")
        folder = options.config_path or options.config_dir or Path()
        overrides = [f"experiment={quoted(folder / f'{name}.yaml')}", *overrides]
    if "out" in map(key_of, overrides):
        refuse(overrides, r"hydra\.\w+\.dir=", "`out` names the folder too. Give one of them.")
    if options.cfg:
        settings, _ = config.compose(["hydra.run.dir=''", *overrides], options.config_dir)
        print(config.as_yaml(settings), end="")
    elif options.multirun:
        from flowuq.experiment.sweep.driver import sweep

        sweep(overrides, options.config_dir, options.dry_run)
    else:
        advice = "It applies to sweeps: add -m, which works for a single job too."
        refuse(overrides, r"sweep[.=]|hydra[./](launcher|sweep\.)", advice)
        settings, labels = config.compose(overrides, options.config_dir)
        for key in map(key_of, overrides):
            if reason := runner.unused(key, settings):
                note(f"{key} has no effect here, since {reason}.")
        if options.dry_run:
            runner.experiment_of(settings)
        else:
            runner.show(*runner.train(settings, labels))
