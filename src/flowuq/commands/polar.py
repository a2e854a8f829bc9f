"""`flowuq polar`: airfoils' lift, drag, moment, transition and pressures."""

import argparse
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowuq.commands.options import add_model_options, import_modules
from flowuq.errors import FlowUQError
from flowuq.files.outputs import CSV, PICTURES, OutputKind, header, picture_kind, save_picture
from flowuq.files.run_folder import training_files

if TYPE_CHECKING:
    import pandas as pd

MOST_ANGLES = 1_000_000
MOST_CURVES = 8
POLAR = OutputKind("polar", CSV, lambda path: _is_polar(set(header(path))))
PLOT = picture_kind("plot of a polar", released_pixels=(1430, 494))


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "airfoils", nargs="+", metavar="SHAPE", help="a name such as NACA2412, or a coordinate file"
    )
    add("--re", action="append", required=True, help="Reynolds numbers, such as 3e6 or 2e5,5e5")
    add(
        "--alpha",
        default="-10:15:1",
        help="degrees: start:stop:step with stop included, or a list such as 0,2,5 (-10:15:1). "
        "Write --alpha=-5:5:1 when it starts with a minus",
    )
    add("--reference", choices=("tunnel", "xfoil"), help="what to predict (tunnel)")
    add("--ncrit", type=float, default=9.0, help="the amplification at transition (9)")
    add_trip_option(parser, "x/c of forced transition on each surface; 1 is free (1,1)")
    add("--mach", type=float, default=0.0, help="the Mach number (0)")
    add("--flap", type=float, metavar="DEG", help="a plain flap's deflection, positive down")
    add("--hinge", type=float, metavar="X", help="x/c of the flap's hinge (0.75)")
    add("-o", "--out", type=Path, help="the CSV file to write; else it is printed")
    add("--cp", type=Path, metavar="CSV", help="also write the pressure distributions")
    add("--plot", type=Path, metavar="PICTURE", help="also draw the results")
    add("--run", type=Path, help="a model of your own, from flowuq adapt or flowuq train")
    add_model_options(parser)


def add_trip_option(parser: argparse.ArgumentParser, meaning: str) -> None:
    def pair(text: str) -> tuple[float, float]:
        try:
            top, bottom = map(float, text.split(","))
        except ValueError:
            raise argparse.ArgumentTypeError("give x/c on each surface, as in 0.05,1") from None
        return top, bottom

    parser.add_argument("--trip", type=pair, metavar="TOP,BOTTOM", help=meaning)


def run(options: argparse.Namespace) -> None:
    angles, reynolds = parse_angles(options.alpha), parse_reynolds(",".join(options.re))
    if options.hinge is not None and options.flap is None:
        raise FlowUQError("--hinge needs a deflection. Add --flap DEG.")
    _check_outputs(options, len(options.airfoils) * len(reynolds))
    import_modules(options.modules)
    from flowuq.datamodules.readers.tables import as_csv, write_table
    from flowuq.polars.prediction import polar

    shapes = options.airfoils
    keywords = ("run", "level", "reference", "ncrit", "trip", "mach", "flap", "hinge")
    asked = {key: value for key in keywords if (value := getattr(options, key)) is not None}
    asked |= {"airfoil": shapes if shapes[1:] else shapes[0], "re": [[re] for re in reynolds]}
    table = polar(**asked, alpha=angles, cp=options.cp)
    if options.out:
        with POLAR.writing(options.out) as draft:
            write_table(draft, table, "%.7g")
        cases = f"{len(table)} case{'s' * (len(table) != 1)}"
        print(f"Wrote {cases}{_reference(table)} to {options.out}")
    else:
        print(as_csv(table, "%.5g"), end="")
    if options.plot:
        _plot(table, asked, sorted(set(angles)), options.plot)


def parse_reynolds(text: str) -> list[float]:
    try:
        return [float(word) for word in text.split(",")]
    except ValueError:
        raise FlowUQError(f"--re is {text!r}. Give 3e6, or a list such as 2e5,5e5.") from None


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


def _reference(table: "pd.DataFrame") -> str:
    names = {"tunnel": ", for a wind tunnel,", "xfoil": ", for XFOIL,"}
    return names[table["reference"].iloc[0]] if "reference" in table else ""


def _plot(table: "pd.DataFrame", asked: dict[str, Any], angles: list[float], file: Path) -> None:
    from flowuq.console import console
    from flowuq.polars.figures import polar_figure
    from flowuq.polars.prediction import polar

    surface = None
    if "reference" in table:
        # One polar shows its pressures at three angles, and several at one each.
        shares = [0.7] if {"airfoil", "re"} & set(table) else [0.3, 0.6, 0.9]
        shown = sorted({angles[int(share * len(angles))] for share in shares})
        with console.capture():  # the polar has given the same note
            surface = polar(**asked, alpha=shown, cp=True)
    title = [] if "airfoil" in table else [Path(asked["airfoil"]).name]
    title += [] if "re" in table else [f"Re {asked['re'][0][0]:.3g}"]
    title.append(f"{asked['level']:.0%} band{_reference(table).strip(',')}")
    save_picture(polar_figure(table, surface, ", ".join(title)), file, PLOT)


def _check_outputs(options: argparse.Namespace, curves: int) -> None:
    from flowuq.polars.prediction import PRESSURES

    if options.plot and options.plot.suffix.lower() not in PICTURES:
        raise FlowUQError(f"--plot is {options.plot}. End it in {', '.join(PICTURES)}.")
    if options.plot and curves > MOST_CURVES:
        raise FlowUQError(f"--plot draws at most {MOST_CURVES} polars, not {curves}. Give fewer.")
    kinds = (options.out, POLAR), (options.cp, PRESSURES), (options.plot, PLOT)
    outputs = [(output, kind) for output, kind in kinds if output]
    if len({output.resolve() for output, _ in outputs}) < len(outputs):
        raise FlowUQError("Two of --out, --cp and --plot name one file. Give each its own.")
    inputs = [*map(Path, options.airfoils), options.run]
    inputs += training_files(options.run) if options.run else []
    for output, kind in outputs:
        kind.check(output, inputs)


def _is_polar(columns: set[str]) -> bool:
    return {"alpha", "outside_training"} <= columns and "cp" not in columns
