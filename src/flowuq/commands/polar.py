"""`flowuq polar`: an airfoil's lift, drag and moment."""

import argparse
import math
from pathlib import Path

from flowuq.commands.predict import add_model_options, import_modules
from flowuq.errors import FlowUQError
from flowuq.files.outputs import PICTURES, picture_kind, save_picture, table_kind
from flowuq.files.run_folder import training_files

MOST_ANGLES = 1_000_000
POLAR = table_kind("polar", "alpha", "outside_training")
PLOT = picture_kind("plot of a polar", released_pixels=(1430, 494))


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "airfoil", help="a 4- or 5-digit name such as NACA2412, or a coordinate file"
    )
    parser.add_argument("--re", type=float, required=True, help="the Reynolds number, such as 3e6")
    parser.add_argument(
        "--alpha",
        default="-10:15:1",
        help="degrees: start:stop:step with stop included, or a list such as 0,2,5 (-10:15:1). "
        "Write --alpha=-5:5:1 when it starts with a minus",
    )
    parser.add_argument("-o", "--out", type=Path, help="the CSV file to write; else it is printed")
    parser.add_argument("--run", type=Path, help="a run of your own, in place of the shipped model")
    parser.add_argument("--plot", type=Path, metavar="PICTURE", help="also draw the polar")
    add_model_options(parser)


def run(options: argparse.Namespace) -> None:
    angles = parse_angles(options.alpha)
    _check_outputs(options)
    import_modules(options.modules)
    from flowuq.polars.prediction import polar

    table = polar(options.airfoil, options.re, angles, options.run, options.level)
    if options.out:
        with POLAR.writing(options.out) as draft:
            table.to_csv(draft, index=False, float_format="%.7g")
        print(f"Wrote {len(table)} angles to {options.out}")
    else:
        print(table.to_csv(index=False, float_format="%.5g"), end="")
    if options.plot:
        from flowuq.polars.figures import polar_figure

        title = f"{Path(options.airfoil).name}, Re {options.re:.3g}, {options.level:.0%} band"
        save_picture(polar_figure(table, title), options.plot, PLOT)


def parse_angles(text: str) -> list[float]:
    try:
        if ":" not in text:
            return [float(word) for word in text.split(",")]
        start, stop, step = map(float, text.split(":"))
        count = math.floor((stop - start) / step + 1e-9) + 1
    except (ValueError, ZeroDivisionError, OverflowError):
        raise FlowUQError(
            f"--alpha is {text!r}. Give start:stop:step, as in --alpha=-10:15:1, or a list."
        ) from None
    if not 0 < count <= MOST_ANGLES:
        raise FlowUQError(
            f"--alpha={text} gives {max(count, 0):,} angles. Choose a step that leads from start "
            f"to stop in at most {MOST_ANGLES:,}."
        )
    return [round(start + index * step, 10) for index in range(count)]


def _check_outputs(options: argparse.Namespace) -> None:
    if options.plot and options.plot.suffix.lower() not in PICTURES:
        raise FlowUQError(f"--plot is {options.plot}. End it in {', '.join(PICTURES)}.")
    if options.plot and options.out and options.plot.resolve() == options.out.resolve():
        raise FlowUQError("--plot and --out name one file. Give each its own.")
    inputs = [Path(options.airfoil), *(training_files(options.run) if options.run else [])]
    for output, kind in (options.out, POLAR), (options.plot, PLOT):
        if output:
            kind.check(output, inputs)
