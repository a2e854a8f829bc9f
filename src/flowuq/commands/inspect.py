"""`flowuq inspect`: what flowuq understands of a data set, and the command that trains on it."""

import argparse
import re
import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from flowuq.commands.options import add_data_options, dataset_keys
from flowuq.errors import FlowUQError
from flowuq.numerics.chunks import column_ranges, row_chunks

if TYPE_CHECKING:
    from flowuq.datamodules.layout import Layout
    from flowuq.datamodules.snapshots import Snapshots

SHOWN_RANKS = (1, 2, 3, 5, 10, 20, 50, 100)
MOST_SPECTRUM_POINTS = 20_000


def configure(parser: argparse.ArgumentParser) -> None:
    add_data_options(parser)


def run(options: argparse.Namespace) -> None:
    from flowuq.datamodules.problem import FEWEST_EXAMPLES
    from flowuq.datamodules.readers import fields as readers
    from flowuq.datamodules.readers import tables
    from flowuq.datamodules.sources.read import read_snapshots

    keys = dataset_keys(options)
    snapshots, every = read_snapshots(options.data, keys, "option")
    print(tables.listed(readers.data_files(options.data), 1))
    for heading, text in _description(snapshots):
        print(f"  {heading:<10}{text}")
    if len(snapshots.time) < FEWEST_EXAMPLES:
        print(f"\nTraining needs {FEWEST_EXAMPLES} snapshots besides any for testing. With more:")
    else:
        print(f"\nTo train{f' on {every[0]} (or {tables.listed(every[1:])})' if every else ''}:")
    keys |= {"variable": every[:1]} if every else {}
    print(f"  {_train_command(options.data, keys, len(snapshots.time))}")


def _description(snapshots: "Snapshots") -> Iterator[tuple[str, str]]:
    layout = snapshots.layout
    yield "time", _time(snapshots)
    yield from _space(layout)
    for index, (name, unit) in enumerate(zip(layout.variables, layout.units, strict=True)):
        values, cells = snapshots.values[:, layout.columns(index)], layout.valid[index].size
        least, greatest = column_ranges(values)
        low, high = np.nanmin(least), np.nanmax(greatest)
        gaps = sum(int(np.isnan(values[chunk]).sum()) for chunk in row_chunks(*values.shape))
        yield "variable", f"{name}, from {low:.6g} to {high:.6g} {unit}".rstrip()
        masked = f"{values.shape[1]:,} of {cells:,} points are valid"
        yield "  mask", masked + (f"; {gaps:,} of their values are gaps" if gaps else "")
        # The spectrum of evenly thinned points is close enough, and quick at any size.
        thinned = values[:, :: -(-values.shape[1] // MOST_SPECTRUM_POINTS) or 1]
        try:
            yield from _spectrum(thinned, name)
        except FlowUQError:
            yield "  POD", "does not vary in time"


def _time(snapshots: "Snapshots") -> str:
    from flowuq.datamodules import times

    time, dated = snapshots.time, times.is_dated(snapshots.time)
    first, last = (
        str(at.astype("datetime64[s]")).removesuffix("T00:00:00") if dated else f"{at:g}"
        for at in (time.min(), time.max())
    )
    if len(time) == 1:
        return f"one snapshot, at {first}"
    step = times.time_step(time)
    spacing = f"{times.spelled(step, dated)} apart" if step else "unevenly spaced"
    runs = (
        "" if snapshots.trajectory is None else f" in {snapshots.trajectory[-1] + 1} trajectories"
    )
    return f"{len(time):,} snapshots{runs} from {first} to {last}, {spacing}"


def _space(layout: "Layout") -> Iterator[tuple[str, str]]:
    shape = " x ".join(f"{size:,}" for size in layout.valid.shape[1:])
    if layout.is_grid:
        yield "space", f"a grid of {shape}"
    else:
        yield "space", f"{shape} points" + (" on a curved grid" if len(layout.space) > 1 else "")
    for axis in layout.axes:
        coordinate = layout.valid[axis]
        span = f"from {coordinate.min().item():g} to {coordinate.max().item():g}"
        counted = "(no coordinates given)" if coordinate.attrs.get("long_name") == "index" else ""
        yield "", f"{axis} {span} {coordinate.attrs.get('units', counted)}".rstrip()


def _spectrum(values: np.ndarray, name: str) -> Iterator[tuple[str, str]]:
    """The share of the fluctuation's variance that the leading modes hold."""
    from flowuq.datamodules.examples import Frames
    from flowuq.numerics.pod import decompose

    frames = Frames.standardised(values, np.zeros(values.shape[1], int), (name,))
    pod = decompose(frames, min(SHOWN_RANKS[-1], max(1, len(values) - 1)), frames.has_gaps)
    energy = pod.coefficients.double().square().mean(0)
    share = energy.cumsum(0) / (energy.sum() + pod.leftover.sum())
    ranks = [rank for rank in SHOWN_RANKS if rank <= len(share)]
    yield "  POD", "modes   " + "".join(f"{rank:>8}" for rank in ranks)
    yield "", "variance" + "".join(f"{share[rank - 1]:>8.1%}" for rank in ranks)


def _train_command(path: str, keys: dict[str, Any], rows: int) -> str:
    from flowuq.datamodules.problem import FEWEST_EXAMPLES
    from flowuq.experiment.overrides import quoted

    def value(items: list[str | float]) -> str:
        plain = re.compile(r"[A-Za-z][\w:/]*", re.A).fullmatch
        words = [quoted(i) if isinstance(i, str) and not plain(i) else str(i) for i in items]
        return f"[{','.join(words)}]" if len(words) > 1 else "".join(words)

    settings = {
        "dataset": "file",
        "dataset.path": path,
        **{f"dataset.{k}": value(v) if isinstance(v, list) else v for k, v in keys.items()},
        "split.test": "0" if FEWEST_EXAMPLES <= rows < 1.25 * FEWEST_EXAMPLES else None,
    }
    return shlex.join(["flowuq", "train", *(f"{k}={v}" for k, v in settings.items() if v)])
