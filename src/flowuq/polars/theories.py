"""Simplified theories of an airfoil, for `model=pgml` on `task=polar`."""

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Self

import numpy as np

from flowuq.datamodules.airfoils.polars import COEFFICIENTS, Polars
from flowuq.errors import FlowUQError
from flowuq.models.pgml.theory import Guidance, Known, Theory
from flowuq.polars.cases import Cases
from flowuq.solvers.airfoil.features import Section, aerodynamics
from flowuq.solvers.airfoil.panel import hess_smith, paper_lift

if TYPE_CHECKING:
    from flowuq.datamodules.problem import Problem
    from flowuq.trainer import Trainer

FEWEST_AIRFOILS = 3


@dataclass(frozen=True)
class AirfoilTheory(Theory):
    """The paper's plain network: coordinates first, then angle and Re. Override `features`."""

    coefficients: tuple[str, ...]
    """The outputs, in order."""

    @classmethod
    def fit(cls, problem: "Problem", trainer: "Trainer") -> Self:
        if not isinstance(problem.snapshots, Polars):
            raise FlowUQError(
                f"{cls.__name__} is a theory of airfoils. Use dataset=airfoil_polars."
            )
        if (count := len(np.unique(problem.examples.labels["airfoil"]))) < FEWEST_AIRFOILS:
            raise FlowUQError(
                f"Error bars for new airfoils need at least {FEWEST_AIRFOILS} to train on, and "
                f"there are {count}. Add airfoils, or lower split.test. To adapt the shipped model "
                "to measurements of even one airfoil, use flowuq adapt."
            )
        return cls(problem.examples.layout.variables)

    def features(self, outline: np.ndarray, alpha: np.ndarray, reynolds: np.ndarray) -> np.ndarray:
        """(angles, features) for one outline, (201, 2) in Selig order, at (angles,) degrees."""
        return np.empty((len(alpha), 0))

    def __call__(self, known: Known) -> Guidance:
        return self.guidance(Cases.from_parameters(known.parameters))

    def guidance(self, cases: Cases) -> Guidance:
        each = map(
            self.features, cases.outlines, *map(cases.by_shape, (cases.alpha, cases.reynolds))
        )
        joined = np.column_stack([cases.alpha, cases.reynolds, np.concatenate(list(each))])
        return Guidance(joined, inputs=cases.parameters()[:, 2:])


@dataclass(frozen=True)
class HessSmith(AirfoilTheory):
    """The paper's guide: panel lift and pressure drag."""

    def features(self, outline: np.ndarray, alpha: np.ndarray, reynolds: np.ndarray) -> np.ndarray:
        return hess_smith(outline).loads(alpha)[:, :2]


@dataclass(frozen=True)
class PanelAndBoundaryLayer(AirfoilTheory):
    """Our guide. The network sees the flow, not the coordinates, and corrects the loads."""

    @property
    def negated_by_mirror(self) -> tuple[int, ...]:
        return tuple(index for index, name in enumerate(self.coefficients) if name != "cd")

    @property
    def positive(self) -> tuple[int, ...]:
        return tuple(index for index, name in enumerate(self.coefficients) if name == "cd")

    def guidance(self, cases: Cases) -> Guidance:
        sections = [_section(outline.tobytes()) for outline in cases.outlines]
        flow = aerodynamics(sections, cases.by_shape(cases.alpha), cases.reynolds)
        return Guidance(
            np.vstack([flow.upper, flow.lower]).T,
            inputs=np.vstack([flow.signed, flow.unsigned]).T,
            estimate=flow.loads[[COEFFICIENTS.index(name) for name in self.coefficients]].T,
            mirrored=Guidance(
                np.vstack([flow.lower, flow.upper]).T, np.vstack([-flow.signed, flow.unsigned]).T
            ),
        )


def panel_lift(outline: np.ndarray, given: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """`outline` is `given`, repanelled. One that already has the paper's 200 panels keeps them."""
    panels = given if given.shape == outline.shape else outline
    return paper_lift(panels, _section(outline.tobytes()).flow, alpha)


@lru_cache(maxsize=2**14)
def _section(outline: bytes) -> Section:
    return Section.of(np.frombuffer(outline).reshape(-1, 2))
