"""The Navier–Stokes solver against published values: `python benchmarks/flow_solver.py BODY`."""

import argparse
import os
import tempfile

import numpy as np

from flowuq.experiment.config import component
from flowuq.solvers.navier_stokes.forces import bubble_length, shedding

STROUHAL, DRAG, LIFT_AMPLITUDE = (0.164, 0.164), (1.33, 1.38), (0.32, 0.35)


def miss(value: float, published: tuple[float, float]) -> float:
    """How far `value` is outside the published range, as a fraction."""
    return value / float(np.clip(value, *published)) - 1


def compare(case: str, quantity: str, value: float, published: tuple[float, float]) -> None:
    quoted = " to ".join(f"{end:g}" for end in dict.fromkeys(published))
    print(f"| {case} | {quantity} | {value:.4f} | {quoted} | {miss(value, published):+.1%} |")


def validate(name: str, case: str, published: dict[str, tuple[float, float]], **settings) -> None:
    source = component("dataset", name, **settings)
    state, flow = source.settled(), source.start()
    assert state["settled"], f"{case} did not settle"
    flow.restore(state)
    if np.isfinite(period := float(state["period"])):
        found = shedding(flow.advance(flow.time + period), period)._asdict()
    else:
        found = {"drag": flow.step()[1], "bubble_length": bubble_length(flow, rear=0.5)}
    for quantity, values in published.items():
        compare(case, quantity.replace("_", " "), found[quantity], values)


def cylinder() -> None:
    shedding_values = {"strouhal": STROUHAL, "drag": DRAG, "lift_amplitude": LIFT_AMPLITUDE}
    validate("cylinder", "cylinder, Re 100", shedding_values)
    steady_values = {"drag": (1.50, 1.59), "bubble_length": (2.13, 2.35)}
    validate("cylinder", "cylinder, Re 40", steady_values, reynolds=40)


def airfoil() -> None:
    for angle, published in {
        0: {"drag": (0.12, 0.12)},
        10: {"lift": (0.414, 0.418), "drag": (0.165, 0.165)},
    }.items():
        validate("airfoil_wake", f"NACA 0012, {angle}°", published, angle=angle, flap=0)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cylinder, airfoil)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    part = parts[parser.parse_args().part]
    print("| flow | quantity | flowuq | published | outside by |\n" + "| --- " * 5 + "|")
    with tempfile.TemporaryDirectory() as empty:
        os.environ["FLOWUQ_CACHE"] = empty
        part()
