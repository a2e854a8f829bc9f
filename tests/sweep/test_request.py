from datetime import date
from importlib.resources import files
from pathlib import Path

import pytest

from flowuq import FlowUQError
from flowuq.commands.cli import main
from flowuq.experiment.sweep.driver import sweep
from flowuq.experiment.sweep.folder import SweepFolder
from flowuq.experiment.sweep.grid import Grid
from flowuq.experiment.sweep.jobs import Template, validated
from flowuq.experiment.sweep.request import choices, read_request, values_of

NAMED = sorted(
    path.name.removesuffix(".yaml") for path in (files("flowuq.conf") / "sweep").iterdir()
)


def swept(*arguments):
    axes = read_request(["dataset=file", *arguments], None).axes
    return {
        key: [values_of({key: text})[key] for text in choices(axis)] for key, axis in axes.items()
    }


def test_hydras_sweep_syntax():
    assert swept(
        "seed=range(3)",
        "noise.level=range(0,0.35,0.1)",
        "model=glob(p*n)",
        "model.hidden=[8],[8,8]",
        "split.train=null,5",
        "dataset.variable=température,salinité",
        "sensors.count=5",
    ) == {
        "seed": [0, 1, 2],
        "noise.level": [0, 0.1, 0.2, 0.3],
        "model": ["paper_pnn", "pnn"],
        "model.hidden": ["[8]", "[8,8]"],
        "split.train": [None, 5],
        "dataset.variable": ["température", "salinité"],
    }


def test_a_comma_divides_paths_unless_it_is_part_of_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a (1).nc", "b.nc", "b.nc,c.nc"):
        (tmp_path / name).touch()
    assert swept("dataset.path=a (1).nc,b.nc") == {"dataset.path": ["a (1).nc", "b.nc"]}
    assert swept("dataset.path='b.nc,c.nc','b.nc'") == {"dataset.path": ["b.nc,c.nc", "b.nc"]}
    assert swept("sensors.file=null,b*") == {"sensors.file": [None, "b*"]}
    assert swept("dataset.path=b.nc,c.nc", "out=b.nc,x") == {}


def test_each_job_has_a_folder_of_its_own_inside_the_sweep(tmp_path):
    paths = ["../a/x.nc", "../a-x.nc", "y" * 200]
    request = read_request(["dataset=file", "dataset.path=" + ",".join(map(repr, paths))], None)
    jobs = Grid.of(request, SweepFolder(tmp_path)).samples
    assert [job.settings["dataset"]["path"] for job in jobs] == paths
    for job in jobs:
        (tmp_path / job.name).mkdir()
    assert len(list(tmp_path.glob("[!.]*"))) == 3


def test_the_same_command_finds_the_same_folder():
    same = read_request(["seed=0,1", "model=gp"], None).out
    assert read_request(["model=gp", "seed=0,1", "hydra.launcher.n_jobs=1"], None).out == same
    assert read_request(["seed=0,1", "model=pnn"], None).out != same


@pytest.mark.parametrize("name", NAMED)
def test_named_sweeps_compose(name):
    request = read_request([f"sweep={name}"], None)
    assert request.axes
    for end in (0, -1):
        texts = {key: choices(axis)[end] for key, axis in request.axes.items()}
        validated(Template.of(request).job("run", texts), runs_here=True)


def test_hydras_keys_name_the_folders(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    arguments = ["model=gp,pnn", "hydra.sweep.dir=a, b/${now:%Y}-${seed}"]
    assert read_request(arguments, None).out == Path(f"a, b/{date.today().year}-0")
    subdir = "hydra.sweep.subdir=${hydra.job.num}_${hydra:job.override_dirname}"
    main(["train", "-m", *arguments, subdir, "--dry-run"])
    assert capsys.readouterr().out.split() == ["0_model=gp", "1_model=pnn"]


def test_a_named_sweep_may_choose_the_launcher(tmp_path):
    (tmp_path / "sweep").mkdir()
    (tmp_path / "sweep/mine.yaml").write_text("overrides: [hydra/launcher=submitit_slurm]")
    request = read_request(["sweep=mine", "hydra.launcher.partition=gpu"], tmp_path)
    assert request.launch.hydra.launcher._target_.endswith("SlurmLauncher")


def test_the_command_line_replaces_a_named_sweeps_values():
    assert swept("sweep=mixture_size", "seed=7") == {"model.components": [1, 2, 3, 5]}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["noise.level=0,-1"], "With noise.level=-1: noise.level is -1"),
        (["model=pnn,gp", "model.epochs=3"], "With model=gp: There is no setting model.epochs"),
        (["seed=range(0,1000000000)"], "more than 10,000 jobs"),
        (["seed=range(3,3)"], "has no values"),
        (["seed=range(0,3,0)"], "has no values|Cannot read"),
        (["noise.level=interval(0,1)"], "Add sweep.trials"),
        (["sweep.trials=3"], "nothing to search"),
        (["sweep.trails=3"], "Did you mean sweep.trials"),
        (["sweep.trials=3", "noise.level=interval(-1,1)"], "noise.level is -1"),
        (["sweep.trials=3", "noise.level=tag(log,interval(0,1))"], "Cannot search"),
        (["sweep.trials=3", "seed=0,1", "sweep.objective=rmse"], "'val_crps'"),
        (["sweep=nothing"], "Choose from .*mixture_size"),
        (["hydra/launcher=basic"], "Choose hydra/launcher from"),
        (["hydra.run.dir=x"], "folder is hydra.sweep.dir"),
        (["hydra.sweeper.max_batch_size=2"], "no effect"),
        (["hydra.launcher.batch_size=2"], "no effect"),
        (["sweep.objective=val_nll"], "add sweep.trials"),
        (["seed=0,1", "hydra.sweep.subdir=same"], "share a folder"),
        (["seed=0,1", "hydra.sweep.subdir=../${seed}"], "one folder's name"),
        (["sensors.file=a.csv", "sensors.count=2,3"], "would change nothing"),
        (["job=a"], "no setting job"),
        (["hydra/launcher=submitit_slurm", "hydra.launcher.nodes=2"], "one node"),
        (["seed"], "Cannot read seed"),
    ],
)
def test_bad_sweeps_are_refused_before_anything_is_written(tmp_path, overrides, message):
    with pytest.raises(FlowUQError, match=message):
        sweep([*overrides, f"out={tmp_path / 'out'}"])
    assert not list(tmp_path.iterdir())


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(FlowUQError, match="not a sweep folder"):
        sweep(["seed=0,1", f"out={tmp_path}"])


def test_a_login_node_needs_no_gpu(tmp_path, capsys):
    overrides = ["hydra/launcher=submitit_slurm", "trainer.accelerator=gpu", "trainer.devices=64"]
    sweep([*overrides, "seed=0,1", f"out={tmp_path}"], dry_run=True)
    assert capsys.readouterr().out.split() == ["seed-0", "seed-1"]
