"""`flowuq place`: where to put sensors, and what error to expect of them."""

import argparse
from pathlib import Path

from flowuq.commands.options import add_data_options, dataset_keys
from flowuq.errors import FlowUQError


def configure(parser: argparse.ArgumentParser) -> None:
    add_data_options(parser)
    parser.add_argument(
        "overrides", nargs="*", metavar="key=value", help="more settings, as for train"
    )
    parser.add_argument(
        "--count", type=int, default=10, help="sensors in all, kept ones included (10)"
    )
    parser.add_argument(
        "-o", "--out", type=Path, required=True, help="the table of sensors to write"
    )
    parser.add_argument(
        "--method",
        "--placement",
        default="greedy",
        choices=["greedy", "qr", "uncertainty", "random"],
    )
    parser.add_argument("--keep", type=Path, help="a table of sensors that are already there")
    parser.add_argument("--allowed", type=Path, help="a mask file, non-zero where sensors may go")
    parser.add_argument(
        "--min-distance",
        type=float,
        default=0,
        metavar="D",
        help="in the coordinates' units; degrees on a globe",
    )
    parser.add_argument(
        "--noise", type=float, default=0, metavar="STD", help="the sensors' noise, in their units"
    )
    parser.add_argument("--seed", type=int, default=0)


def run(options: argparse.Namespace) -> None:
    from flowuq.datamodules.readers import tables
    from flowuq.datamodules.readers.fields import data_files
    from flowuq.datamodules.sensors import read_sensors, write_sensors
    from flowuq.experiment import config, runner
    from flowuq.experiment.overrides import refuse
    from flowuq.placement.curve import check_outputs, error_curve, plot_curve, side_files
    from flowuq.placement.quick import QuickModel

    out = options.out
    table, plot = side_files(out)
    given = {
        "dataset.path": options.data,
        **{f"dataset.{key}": value for key, value in dataset_keys(options).items()},
        "split.test": 0,
        "sensors.count": options.count,
        "sensors.placement": options.method,
        "sensors.allowed": options.allowed and str(options.allowed),
        "sensors.noise_aware": True,
        "sensors.min_distance": options.min_distance,
        "noise.level": options.noise,
        "noise.scale": "absolute",
        "seed": options.seed,
    }
    reason = "flowuq place uses the dataset, sensors, noise, split and seed settings alone."
    refuse(options.overrides, r"(?!(dataset|sensors|noise|split|seed)\b)", reason)
    settings, _ = config.compose(["dataset=file", *options.overrides], values=given)
    named = [*settings["dataset"].values(), *settings["sensors"].values()]
    inputs = [Path(value) for value in named if isinstance(value, str)]
    check_outputs(out, [*data_files(options.data), options.keep, *inputs])
    pipeline = runner.experiment_of(settings)
    pipeline.sensors.require_fixed()
    snapshots, _ = pipeline.split(pipeline.dataset.load_with_settings())
    layout = snapshots.readable.layout
    kept = options.keep and read_sensors(options.keep, layout)
    if kept and len(kept.names) > options.count:
        raise FlowUQError(
            f"{options.keep} has {len(kept.names)} sensors, but --count is {options.count} and "
            "includes them. Raise --count."
        )
    sensors = pipeline.place(snapshots, kept)
    model = QuickModel(
        snapshots, pipeline.noise, pipeline.split, pipeline.sensors.history, pipeline.seed
    )
    curve = error_curve(model, sensors)
    write_sensors(out, sensors, layout)
    tables.write_table(table, curve)
    plot_curve(curve, plot)
    print(curve.to_string(index=False, float_format="{:.4g}".format))
    print(f"Wrote {out}, and the expected errors to {table} and {plot}")
