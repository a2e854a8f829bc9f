"""Times flowuq beside its peers, and writes the tables of docs/speed.md.

`make benchmark` installs the peers and runs every part; `make benchmark ARGS="prediction"` runs
some. Keep the machine quiet meanwhile.
"""

import argparse
import platform
import re
from pathlib import Path

import joblib
import torch
from timed.algebra import algebra
from timed.commands import commands, sweep
from timed.interfaces import interfaces
from timed.polars import polars
from timed.prediction import prediction
from timed.shallow_water import shallow_water
from timed.streaming import streaming
from timed.training import training
from timed.wakes import cylinder
from timing import ROOT

from flowuq.console import console
from flowuq.files.atomic import replacing

PAGE = ROOT / "docs/speed.md"
PARTS = {
    part.__name__: part
    for part in (
        training,
        prediction,
        streaming,
        algebra,
        cylinder,
        commands,
        shallow_water,
        polars,
        sweep,
        interfaces,
    )
}


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    cpu = f"{joblib.cpu_count()} cores of {named[1] if named else platform.machine()}"
    gpu = f"{torch.cuda.get_device_name()} and " if torch.cuda.is_available() else ""
    return f"{gpu}{cpu}, PyTorch {torch.__version__}"


def table(part: str) -> str:
    """Printed as it is measured."""
    lines: list[str] = []
    for row in PARTS[part]():
        cells = row.cells()
        heading = [] if lines else [list(cells), ["---"] * len(cells)]
        for each in (*heading, cells.values()):
            lines.append(f"| {' | '.join(each)} |")
            print(lines[-1], flush=True)
    return "\n".join([*lines, "", f'`make benchmark ARGS="{part}"` on {hardware()}.'])


def write(part: str, text: str) -> None:
    """Replace this part's table for this kind of machine, if the page has a place for it."""
    mark = f"<!-- {part} on {'gpu' if torch.cuda.is_available() else 'cpu'} -->"
    page = PAGE.read_text(encoding="utf-8")
    page = re.sub(rf"(?s){mark}.*?<!-- end -->", lambda _: f"{mark}\n{text}\n<!-- end -->", page)
    with replacing(PAGE) as draft:
        draft.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} (all)")
    parts = parser.parse_args().parts or list(PARTS)
    if unknown := set(parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}. Choose from {', '.join(PARTS)}.")
    console.quiet = True
    for part in parts:
        write(part, table(part))
