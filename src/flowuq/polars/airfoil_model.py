"""The shipped model of airfoils, or one adapted from it: a panel method, XFOIL, and a tunnel."""

import dataclasses
import typing
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from flowuq.errors import FlowUQError
from flowuq.files.outputs import OutputKind, start
from flowuq.polars.adaptation import Adaptation
from flowuq.polars.bands import Loads
from flowuq.polars.guide import Guide, Sections
from flowuq.polars.ranges import outside_ranges
from flowuq.polars.tunnel_level import Situation, TunnelLevel
from flowuq.polars.xfoil_level import Answer, XfoilLevel
from flowuq.solvers.airfoil.conditions import Conditions
from flowuq.solvers.airfoil.outline import proportions

SHIPPED_MODEL = Path(__file__).with_name("shipped.safetensors")
# The networks mean nothing without the guide that they were trained on. If that changes, so must
# the format.
MARK, FORMAT = "flowuq airfoil model", "1"
MODEL_FILE = OutputKind("adapted model", (".safetensors",), lambda path: MARK in start(path))


@dataclass(frozen=True, eq=False)
class AirfoilModel:
    xfoil: XfoilLevel
    tunnel: TunnelLevel
    ranges: np.ndarray
    """(measures, 2): those of XFOIL's runs, in the order of `measures`."""
    adaptation: Adaptation | None = None

    def in_tunnel(self, guide: Guide, flow: Conditions, answer: Answer) -> Loads:
        situation = Situation.of(guide, flow, answer)
        loads = self.tunnel(situation)
        return self.adaptation.applied(situation, loads) if self.adaptation else loads

    def outside(
        self, sections: Sections, shape: np.ndarray, flow: Conditions
    ) -> tuple[np.ndarray, str]:
        """Which cases are beyond XFOIL's runs, and one reason why."""
        found = measures(sections, shape, flow)
        return outside_ranges(found, dict(zip(found, self.ranges.tolist(), strict=True)), True)

    def save(self, file: str | Path) -> None:
        with MODEL_FILE.writing(Path(file)) as draft:
            draft.write_bytes(safetensors.numpy.save(dict(_arrays(self, "")), {MARK: FORMAT}))

    @classmethod
    def load(cls, file: str | Path) -> Self:
        if not MODEL_FILE.matches(Path(file)):
            raise FlowUQError(f"{file} is not a model. Give a run folder, or flowuq adapt's file.")
        try:
            with safetensors.safe_open(file, "numpy") as stored:
                if (found := stored.metadata()[MARK]) != FORMAT:
                    raise FlowUQError(f"{file} has format {found}, not {FORMAT}. Adapt it again.")
                arrays = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
            return _rebuilt(cls, arrays, "")
        except (KeyError, SafetensorError) as error:
            raise FlowUQError(f"{file} is damaged ({error}). Restore it, or adapt again.") from None


@cache
def shipped() -> AirfoilModel:
    return AirfoilModel.load(SHIPPED_MODEL)


def measures(sections: Sections, shape: np.ndarray, flow: Conditions) -> dict[str, np.ndarray]:
    of_shapes = proportions(sections.plain) | {"flap": sections.flap, "hinge": sections.hinge}
    of_flow = {"Re": flow.re, "alpha": flow.alpha, "Ncrit": flow.ncrit, "Mach": flow.mach}
    return {name: values[shape] for name, values in of_shapes.items()} | of_flow


def _arrays(value: Any, name: str) -> Iterator[tuple[str, np.ndarray]]:
    """The leaves of dataclasses and tuples, each named by its path."""
    if isinstance(value, np.ndarray):
        yield name, np.ascontiguousarray(value, float)
    elif value is not None:
        for key, part in enumerate(value) if isinstance(value, tuple) else vars(value).items():
            yield from _arrays(part, f"{name}/{key}")


def _rebuilt(kind: Any, arrays: dict[str, np.ndarray], name: str) -> Any:
    """What `_arrays` took apart, going by the annotations alone."""
    if dataclasses.is_dataclass(kind):
        parts = typing.get_type_hints(kind).items()
        return kind(*(_rebuilt(part, arrays, f"{name}/{key}") for key, part in parts))  # type: ignore[operator]
    if not (inner := typing.get_args(kind)):
        return arrays[name]
    keys = {key[len(name) + 1 :].split("/")[0] for key in arrays if key.startswith(f"{name}/")}
    if typing.get_origin(kind) is tuple:
        return tuple(_rebuilt(inner[0], arrays, f"{name}/{index}") for index in range(len(keys)))
    return _rebuilt(inner[0], arrays, name) if keys else None
