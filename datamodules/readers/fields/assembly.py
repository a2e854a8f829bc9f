"""From files or arrays to snapshots."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import xarray as xr

from flowuq.console import note
from flowuq.datamodules import mesh
from flowuq.datamodules.layout import Layout
from flowuq.datamodules.missing_codes import Missing, UnclearCode
from flowuq.datamodules.readers.fields import formats, gathering, paths, series
from flowuq.datamodules.readers.fields.choices import Choices, unnamed
from flowuq.datamodules.readers.fields.dimensions import Piece, pieces_of
from flowuq.datamodules.readers.fields.formats import text
from flowuq.datamodules.readers.fields.variables import likely_fields
from flowuq.datamodules.readers.tables import listed
from flowuq.datamodules.snapshots import Snapshots, check_size
from flowuq.errors import FlowUQError


def read_fields(
    path: str | Path, choices: Choices, mask: Callable[[Layout], np.ndarray] | None = None
) -> Snapshots:
    """The snapshots in a file, a folder or a glob. `mask` is as for `Snapshots.from_fields`."""
    files = paths.data_files(path)
    with opened(files, choices) as (datasets, choices):
        if len(datasets) > 1 and choices.trajectories != "files":
            choices = replace(choices, one_step=True)
        snapshots = _snapshots(datasets, paths.step_times(files), choices, mask)
    layout = snapshots.layout
    if len(layout.space) < len(layout.axes) and formats.format_of(files[0]) is formats.MESH:
        first = next(
            formats.read_frames(files[0], replace(choices, variable=list(layout.variables)))
        )
        snapshots = replace(snapshots, layout=mesh.attached(first.blocks, layout))
    paths.note_left_out(path, files)
    return snapshots


def from_xarray(
    data: xr.DataArray | xr.Dataset | np.ndarray,
    time_dim: int | str | None = None,
    variable: str | Sequence[str] | None = None,
    coords: str | Sequence[str | int] | None = None,
    trajectories: int | str | None = None,
    missing: Missing = None,
    cases: int | None = None,
) -> Snapshots:
    """Snapshots of data in memory or opened lazily. The arguments are `dataset=file`'s keys.

    A Dataset gives all of its fields unless `variable` names some. `cases` is how many steady cases
    there are, if the snapshots are such.
    """
    choices = Choices(
        variable, time_dim, coords, trajectories, cases, asked_as="argument", missing=missing
    )
    if isinstance(data, xr.Dataset):
        dataset = data.drop_attrs(deep=False).assign_attrs(origin="The dataset")
        choices = replace(choices, variable=variable or likely_fields(dataset, choices))
    else:
        if not isinstance(data, xr.DataArray):
            data = xr.DataArray(data, dims=unnamed("field", np.ndim(data)))
        name = "field" if data.name is None or data.name in data.coords else str(data.name)
        dataset = data.to_dataset(name=name).assign_attrs(origin="The data")
        choices = replace(choices, variable=variable or name)
    return _snapshots([dataset], None, choices, None)


@contextmanager
def opened(files: Sequence[Path], choices: Choices) -> Iterator[tuple[list[xr.Dataset], Choices]]:
    """The files as datasets that follow each other in time, and `choices` in their terms."""
    kinds = {formats.format_of(file) for file in files}
    if all(kind.frames for kind in kinds):
        if kinds == {formats.TEXT} and text.is_matrix(files[0], choices):
            datasets = [text.open_matrix(file) for file in files]
            yield _with_coordinate_files(datasets, choices)
            return
        runs = [[file] for file in files] if choices.trajectories == "files" else [files]
        datasets = [gathering.gather(run, choices) for run in runs]
        variables = [str(name) for name in datasets[0].data_vars]
        axes = datasets[0].attrs["axes"]
        yield datasets, replace(choices, variable=variables, coords=axes, time_dim="time")
        return
    if any(kind.frames for kind in kinds):
        endings = listed(sorted({file.suffix or file.name for file in files}))
        raise FlowUQError(f"The path matches {endings} files. Narrow it to one kind.")
    formats.check_whole_size(files)
    with ExitStack() as stack:
        datasets = [stack.enter_context(formats.open_arrays(file)) for file in files]
        yield _with_coordinate_files(_side_by_side(datasets, choices), choices)


def _side_by_side(datasets: list[xr.Dataset], choices: Choices) -> list[xr.Dataset]:
    """Merge files that hold different variables, as u_2020.nc, v_2020.nc and grid.nc do."""
    nameless = all(dataset.attrs.get("nameless") for dataset in datasets)
    if nameless and (choices.trajectories == "files" or choices.cases == len(datasets)):
        name = next(iter(datasets[0]))
        return [dataset.rename(dict.fromkeys(dataset, name)) for dataset in datasets]
    groups = defaultdict(list)
    for dataset in datasets:
        groups[frozenset(dataset.data_vars)].append(dataset)
    held = [name for group in groups.values() for name in likely_fields(group[0], Choices())]
    if len(groups) == 1 or len(set(held)) < len(held):
        return datasets
    origin = listed((group[0].attrs["origin"] for group in groups.values()), 3)
    longest = max(groups.values(), key=len)
    steps = len(longest)
    columns = [group * steps if len(group) == 1 else group for group in groups.values()]
    try:
        rows = zip(*columns, strict=True)
        merged = [xr.merge(row, join="exact", compat="override") for row in rows]
    except ValueError:
        raise FlowUQError(
            f"{origin} hold different variables at different points or times. "
            "Give the path of one, or a glob for one variable."
        ) from None
    for dataset, source in zip(merged, longest, strict=True):
        dataset.attrs = {"origin": source.attrs["origin"] if steps > 1 else origin}
    return merged


def _with_coordinate_files(
    datasets: list[xr.Dataset], choices: Choices
) -> tuple[list[xr.Dataset], Choices]:
    """Add the coordinates that are given as .npy files of their own."""
    files = [name for name in choices.coordinates if name.lower().endswith(".npy")]
    if not files:
        return datasets, choices
    extra = xr.merge([formats.open_arrays(paths.data_files(file)[0]) for file in files])
    datasets = [dataset.assign(extra.data_vars) for dataset in datasets]
    return datasets, replace(choices, coords=[str(name) for name in extra.data_vars])


def _simultaneous(one: Piece, other: Piece) -> bool:
    return one.time is None or other.time is None or np.array_equal(one.time, other.time)


def _snapshots(
    datasets: Sequence[xr.Dataset],
    numbers: np.ndarray | None,
    choices: Choices,
    mask: Callable[[Layout], np.ndarray] | None,
) -> Snapshots:
    pieces: dict[str, list[Piece]] = defaultdict(list)
    # The runs of a published layout are never those of another file, nor steady cases.
    own_runs = any("runs" in dataset.attrs for dataset in datasets)
    if own_runs:
        choices = replace(choices, cases=None)
    # With a file for each case, an axis that happens to be as long does not count cases.
    in_each = replace(choices, cases=None) if len(datasets) > 1 else choices
    earlier = 0
    for dataset in datasets:
        parts = list(pieces_of(dataset, in_each))
        for piece in parts:
            pieces[piece.name].append(replace(piece, run=earlier + piece.run))
        if own_runs or choices.trajectories == "files":
            earlier += 1 + max(piece.run for piece in parts)
    first, *others = pieces.values()
    steps = [piece.steps for piece in first]
    for other in others:
        if [piece.steps for piece in other] != steps or not all(map(_simultaneous, first, other)):
            raise FlowUQError(
                f"{listed(pieces)} are not all there at every step of {other[0].origin} and any "
                f"files beside it. Choose some, as {choices.spelled('variable', other[0].name)}."
            )
    like = first[0]
    check_size(like.origin, sum(steps), len(pieces) * like.field.size // like.steps)
    if len(datasets) > 1 and like.time_dim is None and like.time is None and not choices.cases:
        note(f"Reading each of the {len(datasets)} files as one step.")

    rows = series.timeline(first, numbers, choices)
    fields = {name: series.joined(parts, rows, like) for name, parts in pieces.items()}
    try:
        snapshots = Snapshots.from_fields(fields, like.axes, mask, choices.missing)
    except UnclearCode as doubt:
        raise choices.ask(doubt.finding, "missing", [doubt.code, "none"]) from None
    if any(snapshots.layout.valid[axis].isnull().any() for axis in like.axes) and not (
        np.isfinite(snapshots.layout.positions).all()
    ):
        raise FlowUQError(
            f"{like.origin} has values at points whose {listed(like.axes)} are missing. "
            "Fill in the coordinates, or mask those points."
        )
    trajectory = rows.run if rows.run.any() else None
    return replace(snapshots, trajectory=trajectory, numbered=rows.numbered)
