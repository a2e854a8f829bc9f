"""Runs the guides, and writes what they print and their pictures into the manual.

    python docs/scripts/guides.py [NAME ...]

A `text` block straight after an `sh` or `python` block is that block's output. A Python block that
starts with `# name.py` is saved under that name, as the reader is told to do.
"""

import io
import os
import re
import runpy
import shlex
import sys
from collections.abc import Callable
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path
from subprocess import check_output
from tempfile import TemporaryDirectory
from typing import Any

from flowuq.commands.cli import main as flowuq

DOCS = Path(__file__).parents[1].resolve()
GUIDES = {page.stem: page for page in sorted((DOCS / "guides").glob("*.md"))}
STEP = re.compile(r"(```(sh|python)\n(.*?)```\n)(\n```text\n.*?```\n)?", re.DOTALL)

Command = Callable[[list[str]], None]


@cache
def _script(path: str) -> Command:
    """Loaded once, so that the guides share its simulation."""
    return runpy.run_path(str(DOCS.parent / path))["main"]


def _shell(code: str, command: Command) -> None:
    """Runs each line in this process, which spares every command its imports."""
    for line in code.replace("\\\n", " ").splitlines():
        match shlex.split(line, comments=True):
            case ["flowuq", *words]:
                command(words)
            case ["python", path, *words]:
                _script(path)(words)
            case ["cd", folder]:
                os.chdir(folder)
            case ["export", "PYTHONPATH=."]:
                sys.path.insert(0, str(Path.cwd()))
            case words:
                print(check_output(words, text=True), end="")


def followed(page: str, names: dict[str, Any], command: Command = flowuq) -> str:
    """Does what a guide says, in the working directory, and returns it with fresh output.

    `names` gets the variables of its Python blocks.
    """

    def step(found: re.Match[str]) -> str:
        block, language, code, shown = found.groups()
        with redirect_stdout(printed := io.StringIO()), redirect_stderr(printed):
            if language == "sh":
                _shell(code, command)
            elif module := re.match(r"# (\w+\.py)\n", code):
                Path(module[1]).write_text(code, encoding="utf-8")
            else:
                exec(code, names)
        # In a terminal, these lines are progress bars that vanish.
        output = re.sub(r".* \.\.\.\n", "", printed.getvalue()).replace(f"{Path.cwd()}/", "")
        output = re.sub(r"(train_seconds +)\S+", r"\1…", output)
        return f"{block}\n```text\n{output}```\n" if shown else block

    return STEP.sub(step, page)


if __name__ == "__main__":
    import pictures

    for name in sys.argv[1:] or GUIDES:
        with TemporaryDirectory() as folder, chdir(folder):
            page = followed(GUIDES[name].read_text(encoding="utf-8"), {})
            GUIDES[name].write_text(page, encoding="utf-8")
            pictures.save(pictures.OF_GUIDE[name](), name)
