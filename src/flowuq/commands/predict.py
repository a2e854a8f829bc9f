"""`flowuq predict`: readings and observations to fields."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from flowuq.commands.options import add_input_options, add_model_options, import_modules
from flowuq.errors import FlowUQError
from flowuq.files.outputs import VTK
from flowuq.files.run_folder import training_files

if TYPE_CHECKING:
    import xarray as xr

    from flowuq.inference.surrogate import Surrogate

FILE_OPTIONS = "samples", "cf", "mean_only"


def configure(parser: argparse.ArgumentParser) -> None:
    add_input_options(parser)
    parser.add_argument(
        "-o", "--out", type=Path, help="the file to write: .nc, or .pvd or .vtu for VTK"
    )
    parser.add_argument(
        "--plot",
        type=Path,
        metavar="FILE",
        help="draw the last rows: .html for a page with an animation, or .png for a picture",
    )
    parser.add_argument("--cf", action="store_true", help="keep strictly to the CF conventions")
    parser.add_argument(
        "--samples", type=int, default=0, metavar="N", help="add N coherent fields for each row"
    )
    parser.add_argument(
        "--mean-only", action="store_true", help="leave out std, lower and upper, which is quicker"
    )
    add_model_options(parser)


def run(options: argparse.Namespace) -> None:
    from flowuq.inference.destination import check_destination
    from flowuq.inference.surrogate import load

    out, plot = options.out, options.plot
    if not (out or plot):
        raise FlowUQError("Name a file to write with -o, or a picture to draw with --plot.")
    inputs = [options.readings, options.observations, *training_files(options.model)]
    if out:
        check_destination(out, inputs)
    if plot:
        from flowuq.report import check_plot

        check_plot(plot, inputs)
    import_modules(options.modules)
    model = load(options.model)
    if out:
        field = _predict(
            model, options, out, **{key: getattr(options, key) for key in FILE_OPTIONS}
        )
        rows = len(field["outside_training"])
        print(f"Wrote {rows} row{'s' * (rows != 1)} to {out}")
    if plot:
        _draw(model, options)
        print(f"Drew {plot}")


def _predict(
    model: "Surrogate", options: argparse.Namespace, out: Path, **more: Any
) -> "xr.Dataset":
    given = options.readings, options.level, options.noise
    return model.predict(*given, out=out, observations=options.observations, **more)


def _draw(model: "Surrogate", options: argparse.Namespace) -> None:
    from flowuq.inference.observing import prepared
    from flowuq.report import write_plot

    result, correction = options.out, None
    if options.observations:
        _, correction = prepared(model, options.readings, options.observations, options.noise)
    with TemporaryDirectory() as scratch:
        # Pictures are read from flowuq's own form of NetCDF.
        if not result or result.suffix.lower() in VTK or options.cf or options.mean_only:
            _predict(model, options, result := Path(scratch) / "field.nc")
        observations = correction.observations if correction else None
        write_plot(result, model.shape, options.model, observations, options.plot)
