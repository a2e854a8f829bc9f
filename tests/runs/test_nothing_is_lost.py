"""An output replaces only an earlier output of its own kind, and a run only its own files."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib.figure import Figure

import flowuq
from flowuq.commands.cli import main
from flowuq.files.outputs import PICTURES, picture_kind, save_picture
from flowuq.files.run_folder import adding_to, check_free

RELEASED = Path(__file__).parents[1] / "released/runs/gp"
COMMANDS = {
    "field.nc": "predict run run/readings.csv -o",
    "page.html": "compare run -o",
    "placed.csv": "place flow.nc --count 2 --method qr -o",
    "polar.csv": "polar NACA0012 --re 1e6 --alpha 0,2 -o",
    "polar.png": "polar NACA0012 --re 1e6 --alpha 0,2 --plot",
}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def trained(train, make_flow, tmp_path_factory):
    """A folder with data, sensors, a run, and one output of each command."""
    folder = train(tmp_path_factory.mktemp("outputs"), make_flow(60), "split.test=10")[0].parent
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for output, command in COMMANDS.items():
            main([*command.split(), output])
    Figure().savefig(folder / "mine.png")
    (folder / "mine.html").write_text("<title>Notes · flowuq</title>")
    return folder


@pytest.fixture
def folder(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "copy"))
    return Path.cwd()


@pytest.mark.parametrize("own", COMMANDS)
def test_a_command_replaces_its_own_output_and_no_other_file(folder, own):
    before = contents(folder)
    for other in before.keys() - {folder / own}:
        with pytest.raises(SystemExit, match=r"would be lost|End it in"):
            main([*COMMANDS[own].split(), str(other)])
    assert contents(folder) == before
    main([*COMMANDS[own].split(), own])


@pytest.mark.parametrize("side", ["new_error.csv", "new_error.png"])
def test_the_side_files_of_place_are_guarded(folder, side):
    shutil.copy("mine.png", side)
    with pytest.raises(SystemExit, match=f"{side} exists and is not an earlier"):
        main([*COMMANDS["placed.csv"].split(), "new.csv"])


def test_python_has_the_same_guards(folder):
    model, before = flowuq.load("run"), contents(folder)
    for out in "flow.nc", "run/predictions.nc", "run/readings.csv", "new.csv":
        with pytest.raises(flowuq.FlowUQError, match=r"would be lost|Name it new\.nc"):
            model.predict("run/readings.csv", out=out)
    with pytest.raises(flowuq.FlowUQError, match="part of a run"):
        model.save("run/model")
    assert contents(folder) == before
    (folder / "keras").mkdir()
    (folder / "keras/model.json").write_text("{}")
    with pytest.raises(flowuq.FlowUQError, match="not a saved model"):
        model.save("keras")


@pytest.mark.parametrize("ending", PICTURES)
def test_pictures_are_known_again(tmp_path, ending):
    kind, path = picture_kind("sketch", (0, 0)), tmp_path / f"a{ending}"
    save_picture(Figure(), path, kind)
    assert kind.matches(path)
    assert not picture_kind("map", (0, 0)).matches(path)


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize("name", ["notes.txt", "model/notes.txt", "wandb/notes.txt", "a/b/c"])
def test_overwriting_spares_a_users_file_anywhere_in_the_run(folder, name, released):
    run = shutil.copytree(RELEASED, folder / "old") if released else folder / "run"
    with adding_to(run):
        (run / "events.log").touch()
    check_free(run, overwrite=True)
    (run / name).parent.mkdir(parents=True, exist_ok=True)
    (run / name).touch()
    with pytest.raises(flowuq.FlowUQError, match=f"also holds {name}"):
        check_free(run, overwrite=True)


KILLED_BETWEEN_RENAMES = """
import os, pathlib
from flowuq.files.atomic import replacing
pathlib.Path.replace = lambda *_: os._exit(9)
with replacing(pathlib.Path("run")) as draft:
    draft.mkdir()
"""


@pytest.mark.parametrize(
    "next_step",
    [
        lambda: flowuq.load("run"),
        lambda: main(["predict", "run", "run/readings.csv", "-o", "field.nc"]),
        lambda: main(["compare", "run", "-o", "page.html"]),
        lambda: check_free(Path("run"), overwrite=True),
    ],
)
def test_the_old_run_comes_back_after_a_kill(folder, next_step):
    before = contents(folder / "run")
    subprocess.run([sys.executable, "-c", KILLED_BETWEEN_RENAMES], check=False)
    assert not (folder / "run").exists()
    next_step()
    assert contents(folder / "run") == before
    assert not any(folder.glob(".partial-*"))
